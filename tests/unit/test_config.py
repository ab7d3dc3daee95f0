import pytest

from tracepin.config.project import Config, load_config
from tracepin.config.providers import OPENAI_URL
from tracepin.errors import UsageError

KEY = "sk-live-0123456789"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("TRACEPIN_CONFIG", "TRACEPIN_DATABASE", "TRACEPIN_BROKER", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)

    def load(text, encoding="utf-8"):
        (tmp_path / "tracepin.yaml").write_text(text, encoding)
        return load_config()

    return load


@pytest.mark.parametrize("text", ["", "# nothing yet", "providers:\njudge:\ntools:"])
def test_every_key_is_optional(load, text):
    without_a_file = load_config()
    assert load(text) == without_a_file
    provider = without_a_file.providers["openai"]
    assert (provider.base_url, provider.api_key_env) == (OPENAI_URL, "OPENAI_API_KEY")


def test_the_environment_overrides_the_file(load, monkeypatch):
    monkeypatch.setenv("TRACEPIN_DATABASE", "sqlite:///other.db")
    assert load("database: sqlite:///file.db").database == "sqlite:///other.db"


def test_the_key_for_openai_is_not_given_to_another_address(load):
    assert load("providers: {local: {base_url: 'http://127.0.0.1:1/v1'}}").providers["local"].api_key_env is None


def test_only_a_providers_name_is_split_off_a_model(load):
    config = load("providers: {main: {}, local: {}}")
    assert config.locate("local:llama3:8b") == ("local", "llama3:8b")
    assert config.locate("llama3:8b") == ("main", "llama3:8b")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(load, encoding):
    config = load("judge: false\r\ntools:\r\n  ignore: [café]\r\n", encoding)
    assert (config.judge, config.tools.ignore) == (None, ("café",))


def test_a_merged_block_may_be_overridden(load):
    config = load("providers:\n  a: &a {rpm: 1, tpm: 5}\n  b: {<<: *a, rpm: 2}")
    assert (config.providers["b"].rpm, config.providers["b"].tpm) == (2, 5)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("databse: x", "databse is not a known setting"),
        ("judge: {model: a}\nredact: true\njudge: false", "line 3: judge is already set on line 1"),
        ("providers:\n  main:\n    rpm: 1\n    rpm: 2", "line 4: rpm is already set on line 3"),
        ("providers: {main: {rpm: -1}}", "providers.main.rpm: "),
        ("providers: {my llm: {}}", "providers.my llm: "),
        ("tools: {ignore: think}", "tools.ignore: Input should be a valid list"),
        ("tools: {arguments: {pay.sum: {tolerance: -1}}}", "tools.arguments.pay.sum: must be exact, loose"),
        ("judge:\n\tmodel: a", "line 2"),
        ("- a list", "must hold settings"),
        (f"providers: {{main: {{api_key: {KEY}}}}}", "providers.main.api_key is not a known setting"),
        (f"providers: {{openai: {{api_key_env: {KEY}}}}}", "providers.openai.api_key_env: must be the name"),
        (f"providers: {{main: {{base_url: 'https://me:{KEY}@host/v1'}}}}", "base_url: must hold no credentials"),
        (f"providers: {{main: {{base_url: 'https://me:{KEY}/x@host/v1'}}}}", "base_url: must be a web address"),
        (f"broker: amqp://me:{KEY}@host", "broker (or TRACEPIN_BROKER) must be"),
        (f"api_key: '{KEY}", "line 1"),
    ],
)
def test_a_fault_is_one_line_that_names_the_setting_and_never_a_key(load, text, said):
    with pytest.raises(UsageError) as raised:
        load(text)
    [line] = str(raised.value).splitlines()
    assert line.startswith("tracepin.yaml")
    assert said in line
    assert KEY not in line


def test_a_key_of_no_known_vendor_is_given_no_address_by_default():
    with pytest.raises(ValueError, match="base_url"):
        Config.model_validate({"providers": {"mine": {"api_key_env": "MY_KEY"}}})
