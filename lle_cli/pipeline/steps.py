"""A method with its parsed arguments. A single command is a chain of one step."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from pathlib import Path
from typing import Any, Literal, Self

from lle_cli.api import Kind, Option
from lle_cli.codecs import Picture
from lle_cli.errors import UsageError
from lle_cli.files.images import ReadOptions
from lle_cli.pipeline.tones import TONE_FROM, ToneReference, read_tone_reference
from lle_cli.plugins.declaration import Parameter, RawOptions, parse_options
from lle_cli.plugins.plugin import Plugin, load_plugin
from lle_cli.plugins.plugin_files import get_plugin_file, register_plugin_file

Link = Literal["latest", "source"]
"""An input that the chain supplies: its most recent image or map, or its source image."""

OUTPUT = Parameter(
    "output",
    help="Write to this file instead of standard output. Its extension selects the format.",
    option=Option("-o"),
    kind=Kind.SINK,
)


@dataclass(frozen=True)
class Step:
    """One method call of a chain. The keys of each mapping are the method's parameter names."""

    name: str
    """The stage and its method, such as "curve gamma"."""
    options: Mapping[str, Any]
    """The option values that the user specified, except images and sinks."""
    links: Mapping[str, Link]
    """The image inputs that the chain supplies."""
    files: Mapping[str, str]
    """The paths of the other image inputs; "-" is standard input."""
    sinks: Mapping[str, str]
    """The output paths of by-products."""
    images: Mapping[str, Iterable[Picture]] = field(default_factory=dict)
    """The decoded `files`: for each parameter, one image for each frame that the step processes."""
    tone_from: str | None = None
    """The path of the image whose tone replaces the one that the analysis chooses."""
    tone_reference: ToneReference | None = None
    """The loaded `tone_from`."""

    @classmethod
    def from_options(
        cls, name: str, raw_options: RawOptions, links: Mapping[str, Link] | None = None
    ) -> Self:
        """Return the step of the method `name`, from its parameters in `raw_options`.

        A positional parameter that has neither a file nor an entry in `links` links to "latest".
        """
        declaration = load_plugin(name).declaration
        options = parse_options(declaration.options, raw_options)
        files, sinks, links = {}, {}, dict(links or {})
        for parameter in (*declaration.data, *declaration.options):
            key = parameter.name
            if parameter.kind is Kind.SINK and key in raw_options:
                sinks[key] = options.pop(key)
            elif parameter.kind and key in raw_options:
                options.pop(key, None)
                if key not in links:
                    files[key] = raw_options[key]
            elif parameter in declaration.data:
                links.setdefault(key, "latest")
        return cls(name, options, links, files, sinks, tone_from=raw_options.get(TONE_FROM.name))

    @property
    def plugin(self) -> Plugin:
        return load_plugin(self.name)

    def list_image_parameters(self) -> list[Parameter]:
        """Return the parameters in `links` or `files`, the positional ones first."""
        declaration = self.plugin.declaration
        return [
            p
            for p in (*declaration.data, *declaration.options)
            if p.name in {*self.links, *self.files}
        ]

    def list_input_files(self) -> list[str]:
        """Return the path of every file that the step reads, including weights."""
        options = self.plugin.declaration.options
        option_files = list_option_files(self.plugin, options, self.options)
        return [*self.files.values(), *option_files, *filter(None, [self.tone_from])]

    def load_images(self, read_options: ReadOptions) -> Self:
        """Return the step with each of its `files` decoded as a still image.

        --page applies only to the main input, so it is ignored for these maps and guides.
        """
        read_image = replace(read_options, page=None).read
        images = {name: repeat(read_image(path)) for name, path in self.files.items()}
        return replace(self, images=images).load_tone_reference(read_options)

    def load_tone_reference(self, read_options: ReadOptions) -> Self:
        if self.tone_reference or not self.tone_from:
            return self
        reference = read_tone_reference(self.tone_from, replace(read_options, page=None))
        return replace(self, tone_reference=reference)

    def to_json(self) -> str:
        """Serialise the step, without `images`, for a worker process."""
        fields = [self.name, self.options, self.links, self.files, self.sinks, self.tone_from]
        return json.dumps([get_plugin_file(self.name), *fields], default=str)

    @classmethod
    def from_json(cls, text: str) -> Self:
        plugin_file, name, options, links, files, sinks, tone_from = json.loads(text)
        if plugin_file:
            path, sha256 = plugin_file
            register_plugin_file(Path(path), sha256)
        parameters = (o for o in load_plugin(name).declaration.options if o.name in options)
        options = parse_options(parameters, options)
        return cls(name, options, links, files, sinks, tone_from=tone_from)


def list_tone_options(plugin: Plugin) -> list[Parameter]:
    """Return --tone-from if `plugin` has an analysis."""
    return [TONE_FROM] if plugin.is_analysed else []


def set_tone_from(steps: Sequence[Step], path: str | None) -> list[Step]:
    """Return `steps` with `path` as the `tone_from` of each that has an analysis."""
    if path and not any(step.plugin.is_analysed for step in steps):
        raise UsageError(f"{TONE_FROM.flag} needs a stage with an analysis, such as enhance")
    return [replace(s, tone_from=path) if path and s.plugin.is_analysed else s for s in steps]


def list_option_files(
    plugin: Plugin, options: Iterable[Parameter], raw_options: RawOptions
) -> list[str]:
    """Return the paths of the non-image files, such as weights, that `options` may refer to.

    Any `str` or `Path` value in `raw_options` counts, because a plugin may open it.
    """
    files: list[str] = []
    for option in options:
        if option.name not in raw_options or option.kind or option.choices:
            continue
        value = raw_options[option.name]
        if option.name == "weights" and (network := plugin.method.network):
            from lle_cli.networks.files import list_weight_files

            files += map(str, list_weight_files(network.locate(value)))
        elif option.type in (str, Path):
            files += map(str, value if option.is_multiple else [value])
    return files
