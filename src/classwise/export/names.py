"""Names for what an export adds, which the user's own columns must not share."""

from collections.abc import Callable, Iterable


def free_names(names: Iterable[str], taken: Iterable[str], key: Callable[[str], str]) -> list[str]:
    """Give the first free suffix from `_2` to each name whose `key` is that of an earlier one.

    >>> free_names(["points", "Points", "reason"], ["POINTS"], str.casefold)
    ['points_2', 'Points_3', 'reason']
    """
    used, free = set(map(key, taken)), []
    for name in names:
        candidate, n = name, 1
        while key(candidate) in used:
            n += 1
            # A database may cut off the suffix of a long name.
            name = name[:-1] if key(f"{name}_{n}") == key(f"{name}_{n}_") else name
            candidate = f"{name}_{n}"
        used.add(key(candidate))
        free.append(candidate)
    return free
