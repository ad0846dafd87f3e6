"""`agenc onboard`."""

import click

from agenc_es.ui.onboarding import run_onboarding


@click.command()
def onboard() -> int:
    """Pick a provider and a model, try them, and save the key.

    It asks its questions in the terminal, and saves your choices in ~/.agenc (or $AGENC_HOME). In a script, set the
    provider's key variable instead, such as DEEPSEEK_API_KEY.
    """
    return run_onboarding()
