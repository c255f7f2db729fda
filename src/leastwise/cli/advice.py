"""The library's advice, in the command line's own words."""

import re
import shlex

from leastwise.cli.arguments import FLAGS

_QUOTES = "\"'"
_CALLS = {
    "test(terms=[...])": "a joint test, in Python",
    "in influence()": "in --report FILE",
    "lack_of_fit()": "--lack-of-fit",
    "boxcox()": "--boxcox",
    "bootstrap()": "--bootstrap",
    "slopes()": "--slopes",
    "contrasts()": "--contrasts",
    "random_effects()": "--random-effects",
    "effects()": "--effects",
    "Find its error by assess().": "Its error is assessed, unless --no-assess is given.",
    "assess()": "leastwise cv",
}
# A user's own names stand in quotes, and are left alone, as is a call such as f(..., a=1).
_KEYWORD = re.compile(r"""(?<![\w'"`(])(?<!\.\.\., )([a-z_]+)=(?!=)("[^"]*"|'[^']*'|[\w.]*\w)?""")


def as_flags(text: str) -> str:
    """Turn `errors="HC3"` into `--errors HC3`."""

    def flag(found: re.Match[str]) -> str:
        if found[1] not in FLAGS:
            return found[0]
        value = f" {shlex.quote(found[2].strip(_QUOTES))}" if found[2] else ""
        return f"{FLAGS[found[1]]}{value}"

    for call, words in _CALLS.items():
        text = text.replace(call, words)
    return _KEYWORD.sub(flag, text)
