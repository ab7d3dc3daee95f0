"""Which providers a worker has the keys for, and so which queues and runs it should leave to other workers."""

from collections.abc import Iterable

from tracepin.cluster.worker_keys import WorkerKeys
from tracepin.config.project import Config
from tracepin.store import runs, suites
from tracepin.store.database import Database
from tracepin_workers.providers.credentials import Credentials
from tracepin_workers.providers.faults import Misconfigured


def check_keys(config: Config, provider: str, worker: str) -> WorkerKeys:
    """Look for every provider's key, with no call. A queue needs its own provider's, and the configured judge's."""
    faults = {}
    for name, settings in config.providers.items():
        try:
            Credentials(settings)
        except Misconfigured as fault:
            faults[name] = fault
    judge = config.locate(config.judge.model)[0] if config.judge and config.judge.model else None
    refusal = None
    if provider in faults:
        refusal = f"provider {provider}: {faults[provider]}"
    elif judge in faults:
        refusal = f"the judge's provider {judge}: {faults[judge]}"
    return WorkerKeys(worker, [name for name in config.providers if name not in faults], refusal)


def is_better_served(database: Database, run_id: int, own: WorkerKeys, workers: Iterable[WorkerKeys]) -> bool:
    """Whether another worker has a key that a run needs and this one lacks, such as its baseline's.

    If none has, this worker goes ahead, and the run stops at the first such call and names the key.
    """
    others = [set(each.providers) for each in workers if not each.refusal]
    offered = set[str]().union(*others)
    if offered <= set(own.providers):
        return False
    with database.read() as connection:
        spec, suite = runs.spec(connection, run_id), suites.get(connection, runs.get(connection, run_id).suite_id)
    needed = {arm.target(recorded)[0] for arm in spec.arms for recorded in suite.contents.models}
    if spec.judge:
        needed.add(spec.judge.provider)
    if spec.embedder:
        needed.add(spec.embedder[0])
    if any(arm.agent for arm in spec.arms):
        needed |= offered  # An agent's provider is chosen by the API that it turns out to speak.
    return any(needed.intersection(own.providers) < needed & providers for providers in others)
