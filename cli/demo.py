"""`slideseek demo`."""

from pathlib import Path

from slideseek.cli.options import Out


def demo(out: Out = "runs/demo") -> None:
    """Draw a small synthetic cohort and screen it. Needs no key, server or download."""
    from slideseek.cli.printing import run_flow, say
    from slideseek.cli.screen import print_cohort
    from slideseek.data_catalog.synthetic import draw_cohort

    cohort = draw_cohort(Path(out) / "data")
    print_cohort(run_flow("screen", cohort, out)[0])
    say("For your own slides: slideseek screen SLIDES --model MODEL --out DIR")
