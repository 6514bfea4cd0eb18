import pytest

import gputex
from gputex.core.caching import remembered
from gputex.engine.call import Call


def test_arguments_that_are_merely_equal_are_told_apart():
    describe = remembered(lambda value: [repr(value)])
    values = [(1,), (True,), (1.0,), [1], {1}]
    assert [describe(value) for value in values] == [[repr(value)] for value in values]
    assert describe([1]) is describe([1])


def test_a_list_that_has_changed_is_checked_anew():
    features = ["glcm_contrast"]
    first = Call.checked(features, window=[3, 5])
    assert Call.checked(["glcm_contrast"], window=[3, 5]) is first
    features.append("stats")
    assert len(Call.checked(features, window=[3, 5]).families) == 2
    with pytest.raises(gputex.InputError, match="whole number"):
        Call.checked(["glcm_contrast"], window=[3.0, 5])


def test_generators_are_read_each_time():
    for names in (["glcm"], ["lbp", "stats"]):
        assert [own.prefix for own in Call.checked(name for name in names).families] == names
