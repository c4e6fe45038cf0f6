import numpy as np
import pytest

from hcep_core.linalg.sampling import shuffled_ranks


@pytest.mark.parametrize("dtype", [int, str, object])
def test_a_rank_counts_the_group_mates_dealt_before(dtype):
    groups = np.random.default_rng(0).integers(-1, 12, 60).astype(dtype)
    dealt = np.random.default_rng(3).permutation(60)
    ranks = shuffled_ranks(groups, 3)
    for turn, item in enumerate(dealt):
        assert ranks[item] == (groups[dealt[:turn]] == groups[item]).sum()
