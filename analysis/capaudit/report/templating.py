"""Filling the HTML and LaTeX templates, in which every value stays text."""

import re
import unicodedata
from functools import cache

from anyascii import anyascii
from jinja2 import Environment, PackageLoader, StrictUndefined

# What pdflatex cannot print without further packages: all but ASCII and the common accents.
FOREIGN = re.compile("[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]+")


def _format_greek_letter(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return rf"\ensuremath{{\{name.capitalize() if letter.isupper() else name}}}"


LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # Braced, so that a row that starts with one is not taken for an argument of `\\`.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": r"\ensuremath{-}",
        "×": r"\ensuremath{\times}",
        "▲": r"\ensuremath{\uparrow}",
        "▼": r"\ensuremath{\downarrow}",
        "†": r"\ensuremath{\dagger}",
        "‡": r"\ensuremath{\ddagger}",
        "±": r"\ensuremath{\pm}",
        "≤": r"\ensuremath{\leq}",
        "≥": r"\ensuremath{\geq}",
        "–": r"\textendash{}",
        **{letter: _format_greek_letter(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"},
        **dict.fromkeys(map(chr, range(32)), " "),
    }
)


def escape_latex(value: object) -> str:
    """Escape `value`. Other scripts stay as typed in XeLaTeX and LuaLaTeX; pdflatex romanizes."""

    def format_for_engine(match: re.Match[str]) -> str:
        roman = anyascii(match[0]).translate(LATEX_ESCAPES)
        return rf"\ifdefined\Umathcode {match[0]}\else {roman}\fi{{}}"

    return FOREIGN.sub(format_for_engine, str(value).translate(LATEX_ESCAPES).replace("--", "-{}-"))


def escape_markdown(value: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~#])", r"\\\1", " ".join(str(value).split()))


@cache
def slugify(name: str) -> str:
    """Reduce `name` to lowercase ASCII letters, digits and hyphens."""
    letters = re.sub(r"[\W_]+", " ", name)
    return "-".join(re.findall("[a-z0-9]+", anyascii(letters).lower())) or "x"


@cache
def _get_environment(latex: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader("capaudit.report"),
        autoescape=not latex,
        finalize=escape_latex if latex else None,
        variable_start_string="<<" if latex else "{{",
        variable_end_string=">>" if latex else "}}",
        comment_start_string="<#" if latex else "{#",
        comment_end_string="#>" if latex else "#}",
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["slugify"] = slugify
    return environment


def render(template: str, **values: object) -> str:
    return _get_environment(latex=template.endswith(".tex")).get_template(template).render(**values)
