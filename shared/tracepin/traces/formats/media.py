"""Read the images that a training example lists beside its messages. Other media there are lost to a replay."""

import re
from typing import Any

from tracepin.apis.reading import Part, objects_in, text_part
from tracepin.model.chat import Message

LISTS = ("images", "videos", "audios", "image_urls", "image_paths")
SINGLES = ("image", "video", "audio", "image_url", "image_path")
PLACE = re.compile(r"(<(?:image|video|audio)>)")
MEDIA_FILE = re.compile(r"^data:|\.(?:png|jpe?g|gif|webp|bmp|tiff?|mp[34]|avi|mov|webm|wav|flac|ogg)(?:$|\?)", re.I)
SENDABLE = ("https://", "http://", "data:image/")


def media_keys(record: dict[str, Any]) -> list[str]:
    """Name the keys that hold media. A lone `image` may be a label, such as a container's, so it needs a sign."""
    keys = [key for key in (*LISTS, *SINGLES) if record.get(key) and isinstance(record[key], str | list | dict)]
    if not keys:
        return []
    is_placed = any(PLACE.search(str(message.get("content"))) for message in objects_in(record.get("messages")))
    return [
        key
        for key in keys
        if key in LISTS or is_placed or not isinstance(record[key], str) or MEDIA_FILE.search(record[key])
    ]


def with_images(messages: list[Message], media: dict[str, Any]) -> list[Message] | None:
    """Put each image where its `<image>` stands. Give None unless each is an address and has exactly one place."""
    images = [image for each in media.values() for image in (each if isinstance(each, list) else [each])]
    places = [place for message in messages if _has_places(message) for place in PLACE.findall(message["content"])]
    are_sendable = all("image" in key for key in media) and all(str(image).startswith(SENDABLE) for image in images)
    if not are_sendable or places != ["<image>"] * len(images):
        return None

    def part(piece: str) -> Part:
        return {"type": "image_url", "image_url": {"url": images.pop(0)}} if piece == "<image>" else text_part(piece)

    return [
        message | {"content": [part(piece) for piece in PLACE.split(message["content"]) if piece]}
        if _has_places(message)
        else message
        for message in messages
    ]


def _has_places(message: Message) -> bool:
    content = message.get("content")
    return message["role"] == "user" and isinstance(content, str) and bool(PLACE.search(content))
