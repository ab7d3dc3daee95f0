"""Readers of the attribute conventions. Each says what kind a span is, and gives its views of a model call.

One span may speak several, so all are asked, in order of trust.
"""

from tracepin.traces.spans.dialects import genai, openinference, openllmetry, vendors

DIALECTS = (openinference, genai, openllmetry, vendors)
