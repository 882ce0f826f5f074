"""Variables that change which code a command runs, or what the shell itself does."""

import re

_DANGEROUS = re.compile(
    r"""
      .*PATH | HOME | .*_HOME | XDG_.* | PWD | OLDPWD | TMPDIR | ZDOTDIR     # Where code is found.
    | LD_.* | DYLD_.* | GCONV_.* | GLIBC_.*                                  # The loader.
    | BASH.* | ENV | IFS | PS[0-4] | PROMPT_COMMAND | SHELLOPTS | .*IGNORE   # The shell.
    | POSIXLY_CORRECT | OPTIND | S?RANDOM | HISTCMD | SECONDS | LINENO | _
    | .*SHELL | .*PAGER | .*EDITOR | VISUAL | BROWSER | .*ASKPASS | LESS.*   # Helper programs.
    | .*_COMMAND | .*_CMD | .*_WRAPPER | .*_RUNNER | .*_RSH | CC | CXX | LD | AR | RUSTC
    | .*OPTS? | .*OPTIONS | .*FLAGS | .*CONFIG.* | .*_PLUGINS | .*_PROXY     # Hidden arguments.
    | GIT_.* | SSH_.* | DOCKER_.* | PIP_.* | UV_.* | CARGO_.* | MAKEFILES | (WGET|INPUT)RC
    | PERL.* | RUBY.* | PYTHON(?!UNBUFFERED|DONTWRITEBYTECODE|HASHSEED|UTF8).*
    | (?i: npm_config_.* | .*_proxy )
    """,
    re.VERBOSE,
)


def is_dangerous(name: str) -> bool:
    """A name that is not plain, such as `a[i]`, is dangerous too: bash evaluates the subscript."""
    return not (name.isascii() and name.isidentifier()) or bool(_DANGEROUS.fullmatch(name))
