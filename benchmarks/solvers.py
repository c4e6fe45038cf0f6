"""The solvers' speed on the ImageNet tree, against literal versions and libraries, and their memory."""

import numpy as np
from sklearn.linear_model import orthogonal_mp_gram

from benchmarks.measure import best_time, data_file, report, watching_memory
from hcep_core.linalg.vectors import unit_rows
from hcep_core.store.workspace import read_workspace
from tests import oracles


def main() -> None:
    pursuit = read_workspace("imagenet", "cpu").pursuit
    dictionary = pursuit.dictionary
    real = unit_rows(np.load(data_file("imagenet-sample.npz"))["embeddings"])
    x = np.tile(real, (20, 1))
    atoms = dictionary.atoms.astype(np.float32)
    few = real[:60].astype(float)
    answers: list[list[int]] = []
    literal = best_time(
        lambda: answers.extend(oracles.hierarchical_omp(dictionary, row, 32)[0] for row in few), 1
    ) / len(few)
    exact = best_time(lambda: pursuit.solve(x), 5) / len(x)
    product = best_time(lambda: x @ atoms.T, 5) / len(x)
    report("`exact`, 10,000 embeddings, against literal Algorithm 1", f"{literal / exact:.0f}×", "≥ 500×")
    report("its time over the bare matrix product's", f"{exact / product:.1f}×", "≤ 3×")

    beam = best_time(lambda: pursuit.solve(x[:2000], "hierarchical-omp", 32)) / 2000
    same = (pursuit.solve(few, "hierarchical-omp", 32).answers == [path[-1] for path in answers]).mean()
    report(
        "`hierarchical-omp`, beam 32, against the literal one",
        f"{literal / beam:.0f}×, {same:.0%} the same answers",
        "≥ 30×",
    )

    unit = atoms / np.linalg.norm(atoms, axis=1, keepdims=True)
    gram = unit @ unit.T
    ours = best_time(lambda: pursuit.solve(x[:2000], "omp", max_steps=14)) / 2000
    library = best_time(lambda: orthogonal_mp_gram(gram, unit @ real.T, n_nonzero_coefs=14)) / len(real)
    report("`omp`, 14 atoms, against scikit-learn with a ready Gram matrix", f"{library / ours:.1f}×", "≥ 8×")
    import spams

    theirs = best_time(lambda: spams.omp(np.asfortranarray(x[:2000].T), np.asfortranarray(unit.T), L=14)) / 2000
    report("the same against SPAMS", f"{theirs / ours:.2f}× ({1000 * ours:.2f} ms an image)", "> 1×")

    million = np.tile(real, (2000, 1))
    tenth = best_time(lambda: pursuit.solve(million[:100_000]), 2)
    outputs = []
    with watching_memory() as memory:
        whole = best_time(lambda: outputs.append(pursuit.solve(million)), 1)
    extra = max(memory) - memory[0] - sum(array.nbytes for array in vars(outputs[0]).values()) / 1e9
    measured = f"{max(extra, 0):.2f} GB; {whole / tenth:.1f}× the time of 100,000"
    report("1,000,000 embeddings: memory beyond input and output", measured, "< 1 GB, linear")


if __name__ == "__main__":
    main()
