"""Finding parts in made-up patch vectors: things of two variants each, on a ground, beside a backbone's artefacts."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from hcep_core.concepts.discovery.part_controls import compare_with_controls
from hcep_core.concepts.parts import fit
from hcep_core.concepts.parts.fit import PatchSample, fit_parts
from hcep_core.linalg.vectors import correlations, to_unit

COUNT, SIDE, WIDTH = 120, 8, 24
GROUND, CORNER, REGISTER = 6, 7, 8


@pytest.fixture(autouse=True, scope="module")
def _few_atoms():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fit, "_ATOMS", 32)
        yield


@pytest.fixture(scope="module")
def scenes():
    """Patch vectors, and what each patch shows: a variant from 0 to 5, of the thing of half that number, or else."""
    rng = np.random.default_rng(0)
    shown = np.full((COUNT, SIDE, SIDE), GROUND)
    for own in shown:
        for variant in rng.integers(6, size=2):
            top, left = rng.integers(SIDE - 2, size=2)
            own[top : top + 3, left : left + 3] = variant
        own[tuple(rng.integers(SIDE, size=2))] = REGISTER
        own[0, 0] = CORNER
    axes = np.eye(WIDTH)
    looks = np.array([*(axes[n // 2] + 0.6 * axes[3 + n] for n in range(6)), *axes[9:12]])
    return to_unit(looks[shown] + rng.normal(0, 0.1, (*shown.shape, WIDTH))).astype(np.float32), shown


def sample_of(vectors):
    return PatchSample.of(vectors, to_unit(vectors.mean((1, 2))))


@pytest.fixture(scope="module")
def parts(scenes):
    return fit_parts(sample_of(scenes[0]), 0)


def best_part(parts, scenes, things):
    vectors, shown = scenes
    alike = correlations(np.isin(shown, things)[..., None], parts.encoder(parts.projection(vectors)))[0]
    return int(alike.argmax()), alike.max()


def test_each_thing_is_a_part_with_its_variants_under_it(parts, scenes):
    for variant in range(6):
        thing, fits_thing = best_part(parts, scenes, [variant // 2 * 2, variant // 2 * 2 + 1])
        own, fits_variant = best_part(parts, scenes, [variant])
        assert min(fits_thing, fits_variant) > 0.9
        assert thing in parts.tree.path(own)[:-1]
        assert not parts.tree.children(own)
        has_it = (scenes[1] == variant).sum((1, 2)) > 3
        assert average_precision_score(has_it, parts.score(parts.maps(scenes[0]))[:, own]) > 0.95


def test_a_position_a_border_and_a_register_token_are_no_parts(parts, scenes):
    shown = scenes[1]
    assert max(best_part(parts, scenes, [artefact])[1] for artefact in (CORNER, REGISTER)) < 0.5
    border = np.broadcast_to(np.pad(np.zeros((SIDE - 2, SIDE - 2)), 1, constant_values=1), shown.shape)
    on_some = border * (np.arange(COUNT) % 4 == 0)[:, None, None]
    stamp = np.zeros(shown.shape)
    stamp[np.arange(COUNT) % 5 < 3, :2, :2] = 1
    nodes = np.stack([shown == CORNER, shown == REGISTER, border, on_some, stamp, shown == 0], axis=-1)
    assert fit._is_artefact(nodes.astype(np.float32)).tolist() == [True, True, True, False, False, False]


def test_a_thing_that_the_embeddings_ignore_is_background_and_comes_last(scenes):
    vectors, shown = scenes
    sample = PatchSample.of(vectors, to_unit((shown[..., None] == [0, 1]).mean((1, 2)) + 0.2).repeat(WIDTH // 2, 1))
    parts = fit_parts(sample, 0)
    telling, ignored = (best_part(parts, scenes, things)[0] for things in ([0, 1], [2, 3]))
    assert parts.tree.path(telling)[0] == 0
    assert parts.salience[ignored] < parts.salience[telling] / 3
    assert parts.tree.ids[telling] not in parts.background
    assert parts.tree.ids[parts.tree.children(-1)[-1]] in parts.background
    assert best_part(fit_parts(sample, 0, most=4), scenes, [0])[1] > 0.9


def test_the_encoder_is_the_sum_that_its_docstring_gives(parts, scenes):
    encoder = parts.encoder
    point = parts.projection(scenes[0][0, 3, 3])
    softmax = np.exp(encoder.atoms @ point / 0.14) / np.exp(encoder.atoms @ point / 0.14).sum()
    own = [
        softmax[holds > 0].sum() + max(0, w @ point) for holds, w in zip(encoder.holds, encoder.weights, strict=True)
    ]
    assert np.allclose(encoder(point), [min(own[n] for n in parts.tree.path(p)) for p in range(len(own))], atol=1e-5)


def test_training_shows_the_patches_that_a_thing_covers_in_part(parts, scenes):
    vectors, shown = scenes
    ground = vectors[shown == GROUND][:200]
    points = parts.projection(to_unit(0.75 * ground + 0.25 * vectors[shown < 2][:200]))
    thing, _ = best_part(parts, scenes, [0, 1])
    started = replace(parts.encoder, weights=0 * parts.encoder.weights)
    gains = [
        own(points)[:, thing].mean() - own(parts.projection(ground))[:, thing].mean()
        for own in (parts.encoder, started)
    ]
    assert gains[0] > 1.2 * gains[1] > 0


def test_noise_and_plain_colours_show_nothing_but_a_small_thing_amid_noise_does(scenes):
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 10, (COUNT, SIDE, SIDE, 3))
    tints = rng.uniform(0, 255, (COUNT, 1, 1, 3))
    vignette = np.linspace(0, 100, SIDE)[:, None]
    assert not fit.show_things(noise + tints + vignette)
    assert not fit.show_things(0 * noise + tints)
    assert fit.show_things(noise + tints + 40 * (scenes[1] == 0)[..., None])
    assert fit_parts(sample_of(np.ones_like(scenes[0])), 0) is None


def test_the_controls_have_as_many_units_and_random_weights_lose(parts, scenes):
    vectors, shown = scenes
    bank = np.array([(shown == variant).any((1, 2)) for variant in range(6)], np.float32)
    controls = compare_with_controls(sample_of(vectors), parts.encoder, bank[0].astype(int), bank, 0)
    assert controls.pop("bank_size") == controls["ours"]["recovered"] == 6
    assert [own["kept"] for own in controls.values()] == [len(parts.tree)] * 6
    assert controls["ours"]["stability"] > controls["untrained_hisae"]["stability"] + 0.15
