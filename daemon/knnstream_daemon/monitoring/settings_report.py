"""Tells which model settings a daemon runs with, and where its config asks for others."""

import logging

from knnstream.model.model import Model
from knnstream.settings import ModelSettings
from knnstream.settings.differences import differences, state_differences
from knnstream_daemon.monitoring.metrics import Metrics

log = logging.getLogger("knnstream")


class SettingsReport:
    """Logs and updates the metrics at the start, and whenever the state's settings change."""

    def __init__(self, wanted: ModelSettings, metrics: Metrics) -> None:
        self._wanted = wanted
        self._metrics = metrics
        self._reported: ModelSettings | None = None

    def update(self, model: Model) -> None:
        before, stored = self._reported, model.settings
        self._reported = stored
        if before is stored or before == stored:
            return
        if before is not None:
            changes = [str(each) for each in differences(before, stored)]
            log.info("the state's settings have changed", extra={"changes": changes})
        for own in differences(stored, model.answer_settings):
            log.info("this replica answers with its own setting", extra={"change": str(own)})
        if model.answer_settings.rules and not self._wanted.rules:
            log.warning(
                "the config has no rules, so the state's apply: `rules: []` turns them off",
                extra={"rules": len(stored.rules)},
            )
        unapplied = state_differences(stored, self._wanted)
        for each in unapplied:
            log.warning(
                "the config differs from the state, whose setting stays: "
                "`knnstream state configure` changes it",
                extra={"key": each.key, "change": str(each)},
            )
        self._metrics.show_settings(model.answer_settings, {each.key for each in unapplied})
