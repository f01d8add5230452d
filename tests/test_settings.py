import pytest

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.settings import Settings, load_settings


@pytest.mark.parametrize("name", ["SHAPESEEK_QDRANT_URL", "shapeseek_qdrant_api_key"])
def test_load_settings_with_qdrant_variable_gives_upgrade_step(monkeypatch, name):
    monkeypatch.setenv(name, "confidential")
    with pytest.raises(InvalidInputError, match=f"{name}. Unset") as raised:
        load_settings()
    assert "confidential" not in str(raised.value)


def test_load_settings_with_empty_qdrant_variable_returns_defaults(monkeypatch):
    monkeypatch.setenv("SHAPESEEK_QDRANT_URL", "")
    assert load_settings() == Settings()


def test_settings_every_field_has_a_description():
    assert [name for name, field in Settings.model_fields.items() if not field.description] == []
