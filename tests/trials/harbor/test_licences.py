"""The licence texts in the real bundle."""

import tarfile


def test_pytes_lgpl_comes_with_the_gpl_that_it_incorporates(kit):
    with tarfile.open(kit.bundle) as tar:
        wanted = (each for each in tar if each.isfile() and ("/pyte-" in each.name or "GPL" in each.name))
        titles = {tar.extractfile(each).readline().strip() for each in wanted}

    assert {b"GNU LESSER GENERAL PUBLIC LICENSE", b"GNU GENERAL PUBLIC LICENSE"} <= titles
