"""What TensorBoard loads. Every TensorBoard imports it, so it imports the rest only where there are sweeps."""

import os
import threading
from functools import cached_property
from pathlib import Path
from typing import Any

from tensorboard.backend.http_util import Respond
from tensorboard.plugins.base_plugin import FrontendMetadata, TBContext, TBPlugin
from werkzeug import Request, Response

from perceptron_lab.tab.finding import sweep_folders
lazy from perceptron_lab.tab.library import Library


class PerceptronsPlugin(TBPlugin):
    plugin_name = "perceptrons"

    def __init__(self, context: TBContext):
        self._root = Path(os.path.expanduser(context.logdir or os.devnull))  # --logdir_spec gives none
        threading.Thread(target=self._warm_up, daemon=True).start()

    def _warm_up(self) -> None:
        if self.is_active():
            self._library.prepare()

    @cached_property
    def _library(self) -> Library:
        return Library(self._root)

    def is_active(self) -> bool:
        return any(sweep_folders(self._root))

    def frontend_metadata(self) -> FrontendMetadata:
        return FrontendMetadata(es_module_path="/page.js", tab_name="Perceptrons", disable_reload=True)

    def get_plugin_apps(self) -> dict[str, Any]:
        routes = {"/view": self._view} | dict.fromkeys(("/page.js", "/page.css", "/vega.js"), self._asset)
        return {path: Request.application(answer) for path, answer in routes.items()}

    def _view(self, request: Request) -> Response:
        return Respond(request, self._library.view(request.args.getlist("sweep"), request.args.to_dict()), "text/html")

    def _asset(self, request: Request) -> Response:
        name = request.path.rpartition("/")[2]
        return Respond(request, self._library.asset(name), "text/css" if name.endswith("css") else "text/javascript")
