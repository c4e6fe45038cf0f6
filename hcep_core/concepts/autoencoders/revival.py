"""Finding a HiSAE's dead latents as it trains, and giving them another start."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from hcep_core.concepts.autoencoders.active import DEAD_AFTER, Active


class Revival:
    def __init__(self, encoders: nn.ParameterList, decoders: nn.ParameterList, generator: torch.Generator) -> None:
        self._encoders = encoders
        self._decoders = decoders
        self._generator = generator
        self._silences = [torch.zeros(len(encoder), dtype=torch.int16, device=encoder.device) for encoder in encoders]
        self._worst = encoders[0].new_zeros(0, encoders[0].shape[1])

    def observe(self, centred: Tensor, levels: list[Active], errors: Tensor) -> None:
        """Note which latents fired on a batch (n, d), and the quarter of it that the top level explained worst."""
        for silence, active in zip(self._silences, levels, strict=True):
            silence.add_(1).clamp_(max=DEAD_AFTER)
            silence.index_fill_(0, active.latents, 0)
        self._worst = centred[errors.topk(max(1, len(centred) // 4)).indices].detach()

    def dead(self, level: int) -> Tensor:
        """The latents of a level that have not fired for five batches, though their parent just did."""
        dead = self._silences[level] >= DEAD_AFTER
        if level:
            above = self._silences[level - 1]
            dead &= (above == 0).repeat_interleave(len(dead) // len(above))
        return dead.nonzero()[:, 0]

    @torch.no_grad()
    def revive(self) -> None:
        """Point dead top latents at badly explained examples, and redraw the dead of the other levels."""
        for level, (encoder, decoder) in enumerate(zip(self._encoders, self._decoders, strict=True)):
            latents = self.dead(level)
            order = torch.randperm(len(latents), generator=self._generator).to(latents.device)
            latents = latents[order[: len(self._worst)]]
            drawn = torch.randn(len(latents), encoder.shape[1], generator=self._generator).to(encoder)
            fresh = normalize(drawn if level else self._worst[: len(latents)])
            decoder[latents] = fresh
            encoder[latents] = fresh * encoder[:1024].norm(dim=1).mean()
            self._silences[level][latents] = 0
