name: coupled
