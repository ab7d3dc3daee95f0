import openai
import pytest
from openai.types.chat import ChatCompletion

from tests.support.project import KEY
from tracepin_console.demo import rail_desk


def test_the_official_client_accepts_its_replies_and_errors(provider):
    question = [{"role": "user", "content": "Please refund booking R1?"}]
    with openai.OpenAI(base_url=provider.base_url, api_key=KEY) as client:
        raw = client.chat.completions.with_raw_response.create(model="desk", messages=question, tools=rail_desk.TOOLS)
        with pytest.raises(openai.NotFoundError):
            client.chat.completions.create(model="other", messages=question)
    completion = ChatCompletion.model_validate_json(raw.text)
    assert completion.choices[0].message.tool_calls[0].function.arguments == '{"booking": "R1"}'
