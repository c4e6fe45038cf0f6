"""Slow, literal versions of the papers' algorithms, for the fast ones to be checked and timed against."""

import numpy as np
import torch
from torch.nn.functional import leaky_relu


def hierarchical_omp(dictionary, x, beam, tolerance=0.0, max_steps=None):
    """Algorithms 1 to 4. Returns the support, its coefficients and the residual's length."""
    tree = dictionary.tree
    atoms = dictionary.atoms
    hypotheses = [([], x, np.zeros(0))]
    for _ in range(max_steps or tree.depth):
        if min(np.linalg.norm(residual) for _, residual, _ in hypotheses) < tolerance:
            break
        extended = []
        for support, residual, weights in hypotheses:
            active = tree.children(support[-1] if support else -1)
            cosines = {
                n: abs(residual @ atoms[n]) / np.linalg.norm(residual) / np.linalg.norm(atoms[n]) for n in active
            }
            if not cosines:
                extended.append((support, residual, weights))
            for node in sorted(cosines, key=cosines.get, reverse=True)[:beam]:
                columns = atoms[[*support, node]].T
                fitted = np.linalg.lstsq(columns, x)[0]
                extended.append(([*support, node], x - columns @ fitted, fitted))
        # Two lone siblings tie exactly; the one with a positive coefficient goes first.
        hypotheses = sorted(extended, key=lambda h: (round(h[1] @ h[1], 11), h[2][-1] < 0))[:beam]
    support, residual, weights = hypotheses[0]
    return support, weights, np.linalg.norm(residual)


def best_path(dictionary, x, ridge, prior):
    """Every leaf's objective, and its coefficients, by solving each path's normal equations."""
    results = []
    for leaf in dictionary.tree.leaves:
        atoms = dictionary.atoms[dictionary.tree.path(leaf)]
        z = np.linalg.solve(atoms @ atoms.T + ridge * np.eye(len(atoms)), atoms @ x + ridge * prior)
        results.append((((x - z @ atoms) ** 2).sum() + ridge * ((z - prior) ** 2).sum(), z))
    return results


def flat_omp(dictionary, x, n_atoms):
    """Algorithm 5."""
    atoms = dictionary.atoms
    support = []
    residual = x
    for _ in range(n_atoms):
        support.append(int(np.argmax(np.abs(atoms @ residual) / np.linalg.norm(atoms, axis=1))))
        residual = x - atoms[support].T @ np.linalg.lstsq(atoms[support].T, x)[0]
    return support, residual


def nearest_child(dictionary, x):
    node = -1
    prototypes = dictionary.prototypes
    while children := dictionary.tree.children(node):
        node = max(children, key=lambda n: x @ prototypes[n] / np.linalg.norm(prototypes[n]))
    return node


def _top_k(activations, k):
    values, indices = activations.relu().topk(k)
    return torch.zeros_like(activations).scatter(-1, indices, values)


def dense_hisae(model, x):
    """Section 3.1: every sub-encoder of an active latent runs on the whole batch, and is gated afterwards."""
    encoders = [
        weights.view(-1, size, x.shape[1]).unbind() for weights, size in zip(model.encoders, model.sizes, strict=True)
    ]
    decoders = [
        weights.view(-1, size, x.shape[1]).unbind() for weights, size in zip(model.decoders, model.sizes, strict=True)
    ]

    def decode(level, parent, gate):
        codes = _top_k((x - model.bias) @ encoders[level][parent].T, model.ks[level]) * gate[:, None]
        total = codes @ decoders[level][parent]
        if level + 1 < len(model.sizes):
            for latent in (codes > 0).any(0).nonzero()[:, 0].tolist():
                total = total + decode(level + 1, parent * model.sizes[level] + latent, codes[:, latent] > 0)
        return total

    return model.bias + decode(0, 0, torch.ones(len(x)))


def _top_pair(network, x, concept):
    hidden = leaky_relu(x @ network.entry + network.entry_bias).view(len(x), 2, network.n_top, network.size)
    return hidden[:, 0, concept], hidden[:, 1, concept]


def recursive_deep_hicem(network, x, overrides):
    """Sections 4.2 and 4.3, a concept at a time. ``overrides`` maps concepts to values."""
    tree = network.tree
    probabilities = {}

    def module(concept, positive, embedding):
        children = [child for child in tree.children(concept) if tree.positive[child] == positive]
        if not children:
            return embedding
        depth = tree.depths[concept]
        level = tree.levels[depth + 1]
        mixed = []
        for child in children:
            rows = (child - level.start, child - level.start + level.stop - level.start)
            pair = [
                leaky_relu(embedding @ network.generators[depth][r] + network.generator_biases[depth][r]) for r in rows
            ]
            mixed.append(mix(child, *pair))
        compressor = torch.cat([network.compressors[depth][child - level.start] for child in children])
        family = network.get_buffer(f"families{depth + 1}")[children[0] - level.start]
        return leaky_relu(torch.cat(mixed, 1) @ compressor + network.compressor_biases[depth][family])

    def mix(concept, positive, negative):
        probability = torch.sigmoid(
            torch.cat([positive, negative], 1) @ network.scorer.view(-1, 1) + network.scorer_bias
        )
        if concept in overrides:
            probability = torch.full_like(probability, overrides[concept])
        probabilities[concept] = probability
        return probability * module(concept, True, positive) + (1 - probability) * module(concept, False, negative)

    top = torch.cat([mix(concept, *_top_pair(network, x, concept)) for concept in tree.children(-1)], 1)
    return top @ network.head + network.head_bias, torch.cat([probabilities[n] for n in range(len(tree))], 1)


def looped_hicem(network, x):
    tree = network.tree
    mixed = []

    def score(embedding):
        return torch.sigmoid(embedding @ network.scorer + network.scorer_bias)[:, None]

    def branch(concept, positive, embedding):
        rows = [child - network.n_top for child in tree.children(concept) if tree.positive[child] == positive]
        if not rows:
            return score(embedding), embedding
        children = [leaky_relu(embedding @ network.generators[r] + network.generator_bias[r]) for r in rows]
        probabilities = torch.cat([score(child) for child in children], 1)
        return ((200 * probabilities).softmax(1) * probabilities).sum(1, keepdim=True), sum(
            score(c) * c for c in children
        )

    for concept in tree.children(-1):
        (a, positive), (b, negative) = (branch(concept, not n, e) for n, e in enumerate(_top_pair(network, x, concept)))
        mixed.append((a + 1 - b) / 2 * positive + (1 - (a + 1 - b) / 2) * negative)
    return torch.cat(mixed, 1) @ network.head + network.head_bias
