"""The quick searches that decide where the patterns for secrets are tried must miss nothing that those would find."""

import random
import re._parser

from agenc_es.projections import named_secrets, secret_masks


def test_no_token_is_shorter_than_the_words_that_are_searched():
    shortest = re._parser.parse(secret_masks._TOKEN.pattern).getwidth()[0]

    assert secret_masks._LONG_WORD.fullmatch(b"w" * shortest)


def test_a_token_is_found_after_characters_of_any_width():
    token = "AKIA" + "A1" * 8

    assert token in secret_masks.masks_for([f"é 日本 \U0001f600 \ud800 {token}"])


def test_the_reversed_search_finds_every_name_that_is_assigned_to():
    chance, seen = random.Random(0), 0
    pieces = ("token", "api.key", "é", "-", '"', "'", "]", ": str", " ", "\t", "\n", ":=", "=>", "=", ":")
    for _ in range(5_000):
        text = "".join(chance.choices(pieces, k=8))
        names = {found[1] for found in named_secrets._NAME.finditer(text)}
        seen += len(names)
        assert names <= {name[::-1] for name in named_secrets._NAME_REVERSED.findall(text[::-1])}, text
    assert seen > 500
