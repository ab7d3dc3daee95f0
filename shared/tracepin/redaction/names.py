"""The ready detector of people's names and postal addresses, which `detector: names` switches on."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

from tracepin.errors import UsageError

NAME_FIELD = re.compile(
    r"(?:first|last|middle|given|family|sur|maiden|customer|passenger|guest|patient|holder)[ _-]?name$|^cardholder$",
    re.IGNORECASE,
)
ADDRESS_FIELD = re.compile(
    r"(?:address[ _-]?(?:line[ _-]?)?[123]|street(?:[ _-]?address)?|zip[ _-]?code|^zip|post(?:al)?[ _-]?code)$",
    re.IGNORECASE,
)
CAPITALISED = r"[A-ZÀ-Þ][a-zß-ÿ][\w'’-]{0,30}"
STREET = (
    r"(?:Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Dr|Court|Ct|Place|Pl|Square|Way|Terrace|Parkway"
    r"|Highway|Close|Crescent|Circle|Plaza)"
)
HOUSE = r"\d{1,5}[A-Za-z]?"
ADDRESS_PARTS = [  # the first group is replaced; the town and the country stay, as the model may need them
    re.compile(pattern)
    for pattern in (
        rf"\b({HOUSE} (?:[NSEW]\.? )?(?:(?:{CAPITALISED}|\d+(?:st|nd|rd|th)) ){{1,3}}{STREET})\b",
        rf"\b((?:{CAPITALISED} (?:Street|Road|Avenue|Straße)|{CAPITALISED}(?:straße|strasse|str\.|weg|gasse|platz"
        rf"|straat|laan)) {HOUSE})\b",
        rf"\b({HOUSE},? (?:[Rr]ue|[Aa]venue|[Bb]oulevard|Place|Quai|Chemin) (?:(?:de|du|des|la) |[ld]['’]){{0,2}}"
        rf"{CAPITALISED}(?: {CAPITALISED}){{0,2}})",
        rf"\b((?:Calle|Avenida|Rua|Viale|Piazza) (?:\w{{1,20}} ){{0,2}}{CAPITALISED},? {HOUSE})\b",
        r"\b((?:Suite|Apt\.?|Apartment|P\.?O\.? Box) #?\d{1,6}[A-Z]?)\b",
        r", [A-Z]{2},? (\d{5}(?:-\d{4})?)\b",
        r"\b([A-Z]{1,2}\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2})(?<!\d[AP]M)\b",
        r"([\u4e00-\u9fff]{2}(?:路|街|大道|巷|胡同)\d{1,5}号(?:\d{1,4}[栋幢楼室])*)",
    )
]
WORD = re.compile(r"[^\W\d_]{2,}")
TEXTS_REMEMBERED = 4096


@cache
def names_detector() -> Callable[[str], Iterable[str]]:
    """Load the model, and give the detector. It fails now, and not at the first trace, if something is missing."""
    try:
        from tracepin.redaction.name_model import FOLDER_VARIABLE, MODEL, NameModel
    except ImportError as error:
        raise UsageError(
            f"redacting names needs {error.name}, which is not installed; install tracepin with its extra, [names]"
        ) from None
    try:
        model = NameModel()
    except Exception as error:  # the hub's client and the reader of weights each have errors of their own
        raise UsageError(
            f"cannot load the model that finds names ({type(error).__name__}); "
            f"let it download once, or set {FOLDER_VARIABLE} to a folder with the files of {MODEL}"
        ) from None
    return detector_with(model.names_in)


def detector_with(names_in: Callable[[str], Iterable[str]]) -> Callable[[str], Iterable[str]]:
    """Make the detector around a model. It gives names word by word, so that a first name matches the full name."""

    @lru_cache(maxsize=TEXTS_REMEMBERED)  # each call repeats its conversation, and the model is slow
    def names_and_addresses(text: str, field: str = "") -> list[str]:
        if NAME_FIELD.search(field):
            return WORD.findall(text)
        if ADDRESS_FIELD.search(field) and len(text) > 3:
            return [text]
        addresses = [found[1] for pattern in ADDRESS_PARTS for found in pattern.finditer(text)]
        return [*addresses, *names_in(text)] if re.search(CAPITALISED, text) else addresses

    return names_and_addresses
