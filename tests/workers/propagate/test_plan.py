import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopline import InputError
from hopline.specs.propagation import PropagationSpec
from hopline.workers.propagate.plan import Machine, Sizes, plan_propagation
from hopline.workers.runtime.memory import MIB, Budget
from hopline.workers.sparse.layout import Layout

SIZES = Sizes(nodes=2_400_000, entries=240_000_000, columns=600, weighted=False)


def plan(sizes, mib, cores=2, count=1, **options):
    machine = Machine(Budget(mib * MIB), cores, 4 * MIB, count)
    return plan_propagation(sizes, PropagationSpec(**options), machine)


def test_a_shrinking_budget_gives_up_tasks_and_the_layout_then_whole_panels():
    roomy, tight, mapped, least = (plan(SIZES, mib, cores=4) for mib in (8192, 2048, 1024, 512))
    assert (roomy.at_once, roomy.threads, roomy.layout.reorder) == (2, 2, True)
    assert (tight.at_once, tight.threads, tight.layout.reorder) == (1, 4, True)
    assert (mapped.layout, mapped.slab_blocks) == (Layout(), None)
    assert least.slab_blocks and least.tasks > mapped.tasks


def test_many_machines_share_a_narrow_matrix_by_rows():
    assert plan(Sizes(10**7, 10**9, 32, False), 65536, count=8).tasks >= 2 * 8


def test_setting_wide_hops_side_by_side_is_planned_for():
    wide = Sizes(5120, 10_000, 65_536, False)
    assert plan(wide, 400).data_bytes < 100 * MIB
    block = 4 * 512 * 3 * 65_536
    assert plan(wide, 4096, filter="stack").data_bytes >= 2 * block
    with pytest.raises(InputError, match="too small to propagate"):
        plan(wide, 400, filter="stack")


@given(
    st.builds(
        Sizes, st.integers(1, 10**8), st.integers(0, 10**9), st.integers(1, 5000), st.booleans()
    ),
    st.integers(1, 20_000),
    st.integers(1, 64),
    st.sampled_from(["power", "ppr", "stack"]),
)
def test_a_plan_fits_or_names_the_least_budget_that_would(sizes, mib, cores, filter):
    try:
        found = plan(sizes, mib, cores, filter=filter)
    except InputError as error:
        mib = int(re.search(r"--memory (\d+)MiB", str(error))[1])
        found = plan(sizes, mib, cores, filter=filter)
        with pytest.raises(InputError):
            plan(sizes, mib - 1, cores, filter=filter)
    assert found.data_bytes <= Budget(mib * MIB).available_bytes
