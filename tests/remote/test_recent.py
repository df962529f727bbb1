from lorenz.remote.recent import Recent, RecentKeys


def kept(recent):
    return "".join(key for key in "abcd" if recent.get(key))


def test_the_oldest_goes_first_and_keeping_again_renews():
    recent = Recent(max_count=2)
    for key in "abac":
        recent.keep(key, True)
    assert kept(recent) == "ac"


def test_a_replaced_value_counts_once_and_the_newest_stays_whatever_its_size():
    recent = Recent(max_count=9, max_bytes=10)
    for key in "abbb":
        recent.keep(key, True, size=5)
    assert kept(recent) == "ab"
    recent.keep("c", True, size=50)
    assert kept(recent) == "c"


def test_only_the_last_keys_are_recalled():
    keys = RecentKeys(3)
    for key in "abcde":
        keys.add(key)

    assert [key for key in ["", *"abcdef"] if key in keys] == ["c", "d", "e"]
