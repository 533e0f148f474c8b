import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hopline import InputError
from hopline.specs.propagation import PropagationSpec
from hopline.workers.propagate.plan import Machine, Sizes, minimum_bytes, plan_propagation
from hopline.workers.runtime.memory import MIB, Budget
from hopline.workers.sparse.layout import Layout

SIZES = Sizes(nodes=2_400_000, entries=240_000_000, columns=600, weighted=False)


def plan(sizes, mib, cores=2, count=1, gpu=False, **options):
    machine = Machine(Budget(mib * MIB), cores, 4 * MIB, count, gpu)
    return plan_propagation(sizes, PropagationSpec(**options), machine)


def test_a_shrinking_budget_gives_up_tasks_and_the_layout_then_whole_panels():
    roomy, tight, mapped, least = (plan(SIZES, mib, cores=4) for mib in (8192, 2048, 1024, 512))
    assert (roomy.at_once, roomy.threads, roomy.layout.reorder) == (2, 2, True)
    assert (tight.at_once, tight.threads, tight.layout.reorder) == (1, 4, True)
    assert (mapped.layout, mapped.slab_blocks) == (Layout(), None)
    assert least.slab_blocks and least.tasks > mapped.tasks


def test_a_fifth_worker_on_four_panels_reads_no_more():
    sizes = Sizes(111_000_000, 3_200_000_000, 128, False)
    for count in (4, 5):
        assert plan(sizes, 65536, 16, count).read_bytes == sizes.stored_bytes


def test_a_gpu_is_given_whole_panels_wherever_they_fit():
    sizes = Sizes(10**7, 10**9, 32, False)
    assert plan(sizes, 65536, count=8, gpu=True).slab_blocks is None
    assert plan(sizes, 1024, count=8, gpu=True).slab_blocks


def test_a_gpu_is_planned_no_layout_and_no_working_panels_on_the_host():
    found = plan(SIZES, 65536, cores=16, gpu=True, filter="ppr")
    assert found.layout == Layout() and found.at_once <= 2
    assert found.data_bytes < 3 * (4 * 32 * SIZES.nodes)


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
def test_a_plan_fits_or_names_the_minimum_memory_that_would(sizes, mib, cores, filter):
    try:
        found = plan(sizes, mib, cores, filter=filter)
    except InputError as error:
        mib = int(re.search(r"--memory (\d+)MiB", str(error))[1])
        found = plan(sizes, mib, cores, filter=filter)
        with pytest.raises(InputError):
            plan(sizes, mib - 1, cores, filter=filter)
    assert found.data_bytes <= Budget(mib * MIB).available_bytes


def magnitudes(least, most):
    return st.integers(10 * least, 10 * most).map(lambda tenths: round(10 ** (tenths / 10)))


@settings(max_examples=150)
@given(
    magnitudes(2, 8),
    magnitudes(0, 2),
    magnitudes(0, 3),
    magnitudes(2, 5),
    st.integers(1, 16),
    st.integers(1, 12),
    st.sampled_from([2, 1, 5]),
)
def test_the_plan_has_no_cliff(nodes, degree, columns, mib, cores, count, hops):
    sizes = Sizes(nodes, nodes * degree, columns, False)
    assume(minimum_bytes(sizes) <= Budget(mib * MIB).available_bytes)
    found = plan(sizes, mib, cores, count, hops=hops)
    for more in ((mib, cores, count + 1), (mib, cores + 1, count), (mib * 5 // 4, cores, count)):
        assert plan(sizes, *more, hops=hops).seconds <= found.seconds

    def read_for_a_hop(one):
        # A task that keeps a whole panel has read it for all of its hops.
        return one.read_bytes // hops if one.slab_blocks else one.read_bytes

    assert read_for_a_hop(found) <= count * read_for_a_hop(plan(sizes, mib, cores, hops=hops))
