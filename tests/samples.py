"""Made-up data for tests."""

import io
import json
import os
import tarfile
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
from PIL import Image

from hcep_core.hierarchy.tree import Hierarchy, Node
from hcep_core.store.labels import Change
from hcep_core.tasks.labels.history import record_step

ROOT = Path(__file__).resolve().parent.parent
REAL_DATA = Path(os.environ.get("HCEP_DATA", ROOT.parent / "shared" / "data"))
COLOURS = {
    "warm/red": (220, 30, 30),
    "warm/yellow": (230, 220, 40),
    "cool/blue": (30, 40, 220),
    "cool/green": (30, 200, 60),
}
CLASS_NAMES = ["Yellow", "red", "green", "blue"]
LABELS = [f"{a}/{a}{b}/{a}{b}{c}" for a in "AB" for b in "12" for c in "xy"]


def random_tree(rng, size=25, fewest_children=2):
    nodes = []
    waiting = [None]
    while waiting and len(nodes) < size:
        parent = waiting.pop(rng.integers(len(waiting)))
        for _ in range(rng.integers(fewest_children, 6)):
            nodes.append(Node(f"n{len(nodes)}", f"node {len(nodes)}", parent))
            waiting.append(nodes[-1].id)
    return Hierarchy(nodes)


def planted_embeddings(labels=LABELS, per_class=40, noise=0.35, width=24, seed=0):
    """Each level of a label adds a direction of its own."""
    rng = np.random.default_rng(seed)
    directions = {}
    paths = [label.split("/") for label in labels]
    for path in paths:
        for depth in range(len(path)):
            directions.setdefault(tuple(path[: depth + 1]), rng.normal(size=width) * 0.5**depth)
    means = np.array([sum(directions[tuple(path[: n + 1])] for n in range(len(path))) for path in paths])
    x = means.repeat(per_class, axis=0)
    return (x + rng.normal(0, noise, x.shape) + 1).astype(np.float32), np.repeat(labels, per_class)


def save_planted(path, **changes):
    x, labels = planted_embeddings()
    np.savez(path, **{"embeddings": x, "labels": labels} | changes)
    return path


def record_for(workspace, title, rows, action, value=""):
    """One edit that says the same of several images, as the Review page makes it."""
    record_step(workspace, title, [Change(int(row), action, value) for row in rows])


def image_bytes(colour=(200, 30, 30), seed=0, format="PNG"):
    pixels = np.clip(np.random.default_rng(seed).normal(colour, 12, (40, 40, 3)), 0, 255).astype(np.uint8)
    return encoded(Image.fromarray(pixels), format)


def encoded(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def photos(per_class=5, prefix=""):
    return {
        f"{prefix}{label}/{n}.png": image_bytes(colour, n)
        for label, colour in COLOURS.items()
        for n in range(per_class)
    }


def write_folder(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def write_zip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def tarred(files, mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def save_tiny_clip(folder):
    """An untrained open_clip checkpoint. It tells colours apart, which is all that tests ask of it."""
    import open_clip
    import torch
    from safetensors.torch import save_file

    shape = {
        "embed_dim": 16,
        "vision_cfg": {"image_size": 32, "layers": 1, "width": 32, "head_width": 16, "patch_size": 16},
        "text_cfg": {"context_length": 16, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 1},
    }
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**shape).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": shape}))
    return f"open_clip:local-dir:{folder}"


def save_timm(folder, answer, lead=100):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(answer)
    model = timm.create_model("test_resnet", num_classes=4)
    model.fc.bias.data[answer] = lead
    folder.mkdir(parents=True)
    save_file(model.state_dict(), folder / "model.safetensors")
    config = {
        "architecture": "test_resnet",
        "num_classes": 4,
        "label_names": CLASS_NAMES,
        "pretrained_cfg": model.default_cfg,
    }
    (folder / "config.json").write_text(json.dumps(config))


def save_transformers(folder, answer, lead=100):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    model = transformers.ViTForImageClassification(
        transformers.ViTConfig(id2label=dict(enumerate(CLASS_NAMES)), **sizes)
    )
    model.classifier.bias.data[answer] = lead
    model.save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)


def serve(answer):
    """A loopback server. ``answer(path, body)`` gives the reply, and optionally the length to claim for it."""

    class Handler(QuietHandler):
        def do_GET(self):
            reply = answer(self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            data, length = reply if isinstance(reply, tuple) else (reply, len(reply))
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(data)

        do_POST = do_GET

    return serve_with(Handler)


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextmanager
def serve_with(handler):
    """The address of a loopback server that answers through a handler class."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
