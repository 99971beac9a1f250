"""Why a model decides as it does: contributions, rules, odds, and what would change a decision."""
