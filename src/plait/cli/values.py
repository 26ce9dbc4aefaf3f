"""From the text of options to their values. Nothing here loads Typer."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from plait.errors import ConfigError

T = TypeVar("T")


def misuse(cause: str, command: str) -> ConfigError:
    """For a command line that its parser refuses."""
    return ConfigError(f"{cause[:1].lower()}{cause[1:].rstrip('.')} (see {command} --help)")


def parse_flag(flag: str, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ConfigError as error:
        raise ConfigError(f"{flag}: {error}") from None


def parse_settings(settings: Sequence[str]) -> dict[str, Any]:
    from plait.text import as_typed

    overrides = {}
    for setting in settings:
        key, equals, value = as_typed(setting).partition("=")
        if not (key and equals):
            raise ConfigError(f"--set takes KEY=VALUE, as fabric.hosts=64, not {setting!r}")
        key = key.strip().lower()
        overrides[key] = parse_value(f"--set {key}", value.strip())
    return overrides


def parse_value(where: str, text: str) -> Any:
    """Of a scenario's key. It is YAML if it is in brackets, braces or quotes, and else text."""
    from plait.config import NULLS, parse

    if not text.startswith(("[", "{", '"', "'")):
        return None if text.lower() in NULLS else text
    try:
        return parse(f"value: {text}", "")["value"]
    except ConfigError as error:
        raise ConfigError(f"{where}: {text:.200}: {str(error).partition(' ')[2]}") from None


def choose_planes(
    bind: str | None, count: int | None, listen: str | None, connect: str | None
) -> list[str]:
    from plait._core import MAX_PLANES
    from plait.transport.addresses import resolve_host, source_address_for, split_host_port

    if count is not None and not 1 <= count <= MAX_PLANES:
        raise ConfigError(f"--planes must be from 1 to {MAX_PLANES}, not {count}")
    if bind is not None:
        given = bind.split(",")
        if count is not None and count > len(given):
            raise ConfigError(f"--planes {count} needs as many in --bind, which has {len(given)}")
        return given[:count]

    host = split_host_port(listen or connect or 0)[0] or "127.0.0.1"
    address = source_address_for(host) if connect else resolve_host(host)[0]
    if address.is_loopback:
        return [f"127.0.0.{n + 1}" if address.version == 4 else "::1" for n in range(count or 1)]
    if address.is_unspecified or (count or 1) > 1:
        raise ConfigError("say which address or interface each plane uses, with --bind")
    return [str(address)]
