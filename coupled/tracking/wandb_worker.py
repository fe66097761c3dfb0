"""The only code that imports wandb: a script that answers the JSON lines of `wandb_process`."""

import json
import os
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import psutil

Message = dict[str, Any]

# Only results go up: no command line, environment, code, console output or figures of this machine.
_SETTINGS: dict[str, Any] = {
    "silent": True,
    "console": "off",
    "symlink": False,
    "save_code": False,
    "disable_git": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}


class Client:
    def __init__(self, out: TextIO) -> None:
        import wandb

        self.wandb: Any = wandb
        self.out, self.out_lock, self.init_lock = out, threading.Lock(), threading.Lock()
        self.api: Any = None
        self.key: str | None = None
        self.settings = dict(_SETTINGS)
        self.listed: dict[str, Any] = {}

    def say(self, reply: Message) -> None:
        with self.out_lock:
            print(json.dumps(reply, default=str), file=self.out, flush=True)

    def answer(self, request: Message) -> None:
        try:
            reply = getattr(self, request["do"])(request)
        except Exception as error:
            text = " ".join(str(error).split()) or type(error).__name__
            text = text.replace(self.key, "***") if self.key else text
            reply = {"error": re.sub(r"(?<=://)[^/\s]*@|\?\S+", "", text)[:300]}  # a URL can carry a secret
        self.say({**reply, "index": request["index"]})

    def connect(self, request: Message) -> Message:
        from wandb.sdk.lib import wbauth

        timeout = request["timeout"]
        settings = self.wandb.setup(self.wandb.Settings(**_SETTINGS)).settings
        self.settings |= {"init_timeout": timeout, "finish_timeout": timeout, "finish_timeout_raises": True}
        # The probe is off with the statistics; even so, it must not point at a cloud's metadata address.
        self.settings["x_stats_coreweave_metadata_base_url"] = settings.base_url
        if (settings.mode if request["mode"] == "auto" else request["mode"]) != "online":
            return {"online": False}
        # `wandb.login` would ask the server, and takes seconds to find that it is down.
        login = wbauth.authenticate_session(host=settings.base_url, source="coupled", prompt=False)
        if login is not None:
            self.key = getattr(login, "api_key", None)
            self.api = self.wandb.Api(timeout=max(1, round(timeout)))
        return {"online": login is not None}

    def log(self, request: Message) -> Message:
        """Open one run, fill it and close it. The files are moved into the run's own folder."""
        settings = self.wandb.Settings(**self.settings)
        with self.init_lock:
            mode = "online" if self.api else "offline"
            run = self.wandb.init(**request["init"], mode=mode, reinit="create_new", settings=settings)
        sizes = {}
        for path in map(Path, request["files"]):
            sizes[path.name] = Path(run.dir, path.name).write_bytes(path.read_bytes())
            run.save(os.path.join(run.dir, path.name), base_path=run.dir, policy="end")
        media = {name: self.wandb.Image(path) for name, path in request["images"].items()}
        for name, table in request["tables"].items():
            media[name] = self.wandb.Table(**table, allow_mixed_types=True)
            # Bound, a table is a file of the run. Otherwise it becomes an artifact, which is slow, and
            # which an offline run keeps outside its folder.
            media[name].bind_to_run(run, name, 0)
        run.log(request["summary"] | media)
        folder, entity, address = Path(run.dir).parent, run.entity, f"{run.entity}/{run.project}/{run.id}"
        run.finish(exit_code=request["exit_code"])
        if self.api and sizes:  # the client gives up on a refused upload without raising
            arrived = {file.name: file.size for file in self.api.run(address).files(list(sizes))}
            return {"arrived": arrived == sizes, "entity": entity}
        return {"arrived": True, "entity": entity, "folder": None if self.api else folder.name}

    def list(self, request: Message) -> Message:
        filters = {"group": request["group"]} if request["group"] else None
        for run in self.api.runs(
            f"{request['entity']}/{request['project']}", filters, per_page=100, lazy=False
        ):
            self.listed[run.id] = run
            about = {"id": run.id, "name": run.name, "state": run.state, "job_type": run.job_type}
            self.say({"item": about | {"config": run.config}})
        return {}

    def download(self, request: Message) -> Message:
        files = [file for file in self.listed[request["id"]].files([request["file"]]) if file.size]
        for file in files:
            file.download(request["to"], replace=True).close()
        return {"found": bool(files)}


def main() -> None:
    out = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the client prints must not mix with the replies
    worker = Client(out)
    worker.say({})
    pool = ThreadPoolExecutor(int(sys.argv[1]))
    for line in sys.stdin:
        request = json.loads(line)
        if request["do"] == "connect":
            worker.answer(request)  # the client's set-up wants the main thread
        else:
            pool.submit(worker.answer, request)
    # The caller is done or gone, and the client's own exit could wait on the server.
    for service in psutil.Process().children():
        with suppress(psutil.Error):
            service.kill()
            service.wait(1)
    os._exit(0)


if __name__ == "__main__":
    main()
