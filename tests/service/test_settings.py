import configparser
import shlex
from pathlib import Path

import pytest

from streamlearn import InputError
from streamlearn.cli import parse

SERVICES = Path(__file__).parents[2] / "services"


@pytest.fixture
def settings(tmp_path):
    def read(text, *words, command="learn"):
        (tmp_path / "settings.toml").write_bytes(text.encode())
        return parse([command, "--config", str(tmp_path / "settings.toml"), *words])

    return read


def test_a_file_gives_what_the_same_command_line_would(settings):
    text = (
        '\ufeffEndpoints = [5555, "5556"]\r\nmodel = "Deep-SOM"\r\n\r\ncheckpoint_every = 5\r\npin = true\r\n'
    )
    text += 'open = false\nset = ["top_map=10", "field_map=None", "resolution=24,32"]\ncheckpoint = "a b.npz"'
    words = (
        "learn 5555 5556 --model deep-som --checkpoint-every 5 --pin --set top_map=10 --set field_map=None"
    )
    typed = parse([*words.split(), "--set", "resolution=24,32", "--checkpoint", "a b.npz"])
    assert vars(settings(text)) | {"config": None} == vars(typed)
    assert dict(typed.set) == {"top_map": 10, "field_map": None, "resolution": (24, 32)}


def test_the_command_line_overrides_the_file(settings):
    args = settings('endpoints = "1"\nseed = 1\nset = "units=5"', "2", "--seed", "2", "--set", "units=6")
    assert (args.endpoints, args.seed, dict(args.set)) == (["2"], 2, {"units": 6})
    assert settings("source = 0\nrate = 30", command="publish").source == "0"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chekpoint = 'a'", "did you mean 'checkpoint'"),
        ("model = 'deep_som'", "did you mean 'deep-som'"),
        ("seed = 1.5", "seed = 1.5: input should be a valid integer"),
        ("open = 'false'", "valid boolean"),
        ("set = ['small']", "NAME=VALUE"),
        ("seed = ", "not TOML.*line 1|not TOML.*end of document"),
        ("#" * 2**21, "at most"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(settings, text, message):
    with pytest.raises(InputError, match=f"settings.toml.*({message})"):
        settings(text)


@pytest.mark.parametrize(("node", "command"), [("camera", "publish"), ("learner", "learn")])
def test_each_unit_starts_its_command_on_its_settings(node, command):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(SERVICES / f"streamlearn-{node}.service")
    _, *words, file = shlex.split(unit["Service"]["ExecStart"])
    args = parse([*words, str(SERVICES / Path(file).name)])
    assert words[0] == command
    assert args.keys and not args.open
    if node == "learner":  # the only place that the unit may write to
        assert args.checkpoint.parent == Path("/var/lib", unit["Service"]["StateDirectory"])
