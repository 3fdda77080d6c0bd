"""How hard the methods that use MixUp mix."""

from dmlp_cli.plugin import Run

LONG_RUN_STEPS = 10_000


def concentration_for(run: Run, asked: float) -> float:
    """Mixing pays off over many steps. At full strength, a short run ends before it has fitted the blends."""
    return asked * min(1.0, run.total_steps / LONG_RUN_STEPS)
