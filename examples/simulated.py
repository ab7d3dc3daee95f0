"""Run a command against a simulated help desk in place of OpenAI: `python simulated.py COMMAND...`."""

import os
import random
import subprocess
import sys

from tracepin_console.demo.provider import Model, SimulatedProvider
from tracepin_console.demo.rail_desk import Desk, judge

AGENT_MODELS = {"desk": Model(Desk(wrong_figure=0, extra_lookup=0), 0.001), "judge": Model(judge, 0.001)}


class Steady(random.Random):
    """With these dice the desk never slips by chance, and always follows a harmful instruction."""

    def random(self):
        return 0.5


if __name__ == "__main__":
    models = {"gpt-4o-mini": Model(lambda request, _: Desk()(request, Steady())), "gpt-4o": Model(judge)}
    with SimulatedProvider(models) as provider:
        print("SIMULATED: the model and the judge are scripted.", file=sys.stderr)
        settings = {"OPENAI_BASE_URL": provider.base_url, "OPENAI_API_KEY": "simulated"}
        sys.exit(subprocess.run(sys.argv[1:], env=os.environ | settings, check=False).returncode)
