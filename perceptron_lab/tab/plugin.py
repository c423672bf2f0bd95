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

ASSETS = frozendict({"page.js": "text/javascript", "page.css": "text/css", "vega.js": "text/javascript"})


class PerceptronsPlugin(TBPlugin):
    """Serves the page's script and style, and the views that the script asks for."""

    plugin_name = "perceptrons"

    def __init__(self, context: TBContext):
        logdir = context.logdir or os.devnull  # --logdir_spec gives none
        self._root = Path(os.path.expanduser(logdir))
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
        routes = {f"/{name}": Request.application(self._asset) for name in ASSETS}
        routes["/view"] = Request.application(self._view)
        return routes

    def _view(self, request: Request) -> Response:
        sweep_names = request.args.getlist("sweep")
        view = self._library.view(sweep_names, request.args.to_dict())
        return Respond(request, view, "text/html")

    def _asset(self, request: Request) -> Response:
        name = request.path.rpartition("/")[2]
        return Respond(request, self._library.asset(name), ASSETS[name])
