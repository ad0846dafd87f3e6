"""Try one task several times with each of two prompts, side by side, and compare passes and tokens.

Usage: python examples/compare_prompts.py [MODEL]    With none, the replies are scripted, so only the tokens differ.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

from scripted_model import model_or_script

import agenc_es

TASK = "Write the distinct lines of names.txt, sorted, to unique.txt."
PROMPTS = {"default": "", "careful": "Read a file before you work on it. Check your result before you answer."}
ATTEMPTS = 3


def attempt(prompt: str) -> agenc_es.RunResult:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "names.txt").write_text("bo\nal\nbo\n")
        check = "printf 'al\\nbo\\n' | cmp - unique.txt"
        return agenc_es.run(TASK, cwd=folder, append_system_prompt=prompt, check=check, task_max_calls=20, **model)


with model_or_script(["sort -u names.txt > unique.txt"], "Done.") as model, ThreadPoolExecutor(ATTEMPTS) as pool:
    for name, prompt in PROMPTS.items():
        results = list(pool.map(attempt, [prompt] * ATTEMPTS))
        passed = sum(result.exit_code == 0 for result in results)
        tokens = mean(result.usage.input_tokens + result.usage.output_tokens for result in results)
        print(f"{name}: {passed} of {ATTEMPTS} passed, {tokens:.0f} tokens each")
