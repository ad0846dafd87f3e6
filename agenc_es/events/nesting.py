"""A limit on how deep JSON goes. Python's own depends on the caller's stack, so a replay could read otherwise."""

MAX_DEPTH = 100


def is_deeper(value: object, depth: int = MAX_DEPTH) -> bool:
    level = [value]
    for _ in range(depth + 1):
        if not (boxes := [item for item in level if isinstance(item, dict | list)]):
            return False
        level = [item for box in boxes for item in (box.values() if isinstance(box, dict) else box)]
    return True
