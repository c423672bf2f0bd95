"""Serves the built-in keys and options to Hydra as if they were YAML files, so that no file repeats a default.

They are a source on Hydra's search path, and are not in its `ConfigStore`. That store is shared with any application
that imports us, and Hydra takes what it holds as the schema of a user's file of the same name.
"""

import functools
from typing import Any

from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf

from perceptron_lab import configuration
from perceptron_lab.config.help import describe_keys
from perceptron_lab.configuration import GROUPS

SCHEME = "perceptron_lab"
SEARCH_PATH = f"{SCHEME}://"
DEFAULTS = "built_in_defaults"  # the config that configs/config.yaml begins with


@functools.cache
def _configs() -> dict[str, dict[str, Any]]:
    """Return each config by its path, such as `rule/hinge`."""
    default_options = [{group: registry.default} for group, registry in GROUPS.items()]
    configs = {
        DEFAULTS: {
            "defaults": [*default_options, "_self_"],
            **configuration.plain_defaults(),
            "hydra": {"help": {"footer": describe_keys()}},
        }
    }
    for group in GROUPS:
        for name in configuration.options_of(group):
            configs[f"{group}/{name}"] = configuration.defaults(group, name)
    return configs


class BuiltIns(ConfigSource):
    """Hydra's view of the registries and of `Config`."""

    @staticmethod
    def scheme() -> str:
        return SCHEME

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return config_path.rstrip("/") in GROUPS

    def is_config(self, config_path: str) -> bool:
        return config_path.removesuffix(".yaml") in _configs()

    def load_config(self, config_path: str) -> ConfigResult:
        config = OmegaConf.create(_configs()[config_path.removesuffix(".yaml")])
        return ConfigResult(provider=self.provider, path=SEARCH_PATH, config=config, header={"package": None})

    def list(self, config_path: str, results_filter: ObjectType | None) -> Any:
        group = config_path.rstrip("/")
        if group not in GROUPS or results_filter is ObjectType.GROUP:
            return []
        return configuration.options_of(group)


SourcesRegistry.instance().register(BuiltIns)
