"""The manual says what the provider defines."""

import re

from harness import SOURCE, WEFT, run


def documented_settings():
    page = (SOURCE / "docs/man/fi_weft.7.md").read_text()
    section = page.partition("\n## RUNTIME PARAMETERS\n")[2].partition("\n## ")[0]
    entries = re.findall(r"^\*(\w+)\*\n: (.+(?:\n.+)*)", section, re.MULTILINE)
    return sorted((name, " ".join(text.split())) for name, text in entries)


def test_man_page_lists_the_settings_as_fi_info_does():
    result = run([WEFT, "exec", "fi_info", "-e"])
    defined = re.findall(r"^# (FI_WEFT_\w+): .*\n# weft: (.*)", result.stdout, re.MULTILINE)
    assert defined, result
    assert documented_settings() == sorted(defined)
