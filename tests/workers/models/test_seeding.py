import torch

from hopline.workers.models.tensors import seeded


def test_a_run_on_the_cpu_is_repeatable_and_touches_neither_cuda_nor_the_users_state(monkeypatch):
    asked = []
    # As on a machine with two GPUs, which torch would start in order to save their state.
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for name in ("get_rng_state", "set_rng_state", "manual_seed", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name: asked.append(name))
    before, draws = torch.get_rng_state(), []
    for _ in range(2):
        with seeded(7, "cpu"):
            draws.append(torch.rand(3))
    assert torch.equal(*draws)
    assert torch.equal(before, torch.get_rng_state())
    assert asked == []
