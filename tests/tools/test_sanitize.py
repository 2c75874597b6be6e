"""The filter for Python's own leaks must never hide a finding of ours."""

from sanitize import our_findings

LEAKS = "=====\n==7==ERROR: LeakSanitizer: detected memory leaks\n\n"


def leak(library):
    return f"Direct leak of 8 byte(s):\n    #0 malloc libasan.so.8\n    #1 f f.c:1 /lib/{library}"


def test_only_leaks_from_our_libraries_count():
    ours = ["libmlxc.so", "libtreadle.so", "libtreadle_torch.so"]
    log = LEAKS + "\n\n".join(map(leak, ["libpython3.so", *ours, "libtorch.so"]))
    assert our_findings(log) == list(map(leak, ours))


def test_any_other_error_counts():
    for log in [
        "==7==ERROR: AddressSanitizer: heap-use-after-free\n    #0 memcpy libasan.so.8",
        "a.cpp:3:5: runtime error: signed integer overflow",
        "==7==LeakSanitizer has encountered a fatal error.",
    ]:
        assert our_findings(log) == [log]
