"""From raw pathology material to an audited instruction set."""
