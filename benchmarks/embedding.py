"""Embedding from files, cache included, against the backbone's bare forward pass."""

import torch

from benchmarks.measure import best_time, data_file, empty_home, report, watching_memory
from hcep_core.backbones.embedding import fill_cache
from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import load_backbone


def main() -> None:
    files = sorted(data_file("grocery").rglob("*.jpg"))[:160]
    backbone = load_backbone(device="cpu")
    batch = torch.stack([backbone.preprocess(decode_image(file.read_bytes())) for file in files[:8]])
    with torch.inference_mode():
        backbone.image_features(batch)
        bare = best_time(lambda: [backbone.image_features(batch) for _ in range(8)], 1) / 64
    with empty_home(), watching_memory() as memory:
        whole = best_time(
            lambda: fill_cache(backbone.spec, lambda n: files[n].read_bytes(), len(files), device="cpu"), 1
        )
    growth = max(memory[len(memory) // 2 :]) - max(memory[: len(memory) // 2])
    measured = f"{bare * len(files) / whole:.0%}; memory {growth:+.2f} GB from first half to second"
    report("Embedding throughput over the bare forward pass's", measured, "≥ 90%, flat")


if __name__ == "__main__":
    main()
