"""An agent as smolagents' manual has it, which knows nothing of Hutch.

Its model is a script: each argument is a step's code. It prints what each step observed and the answer, as JSON.
"""

import json
import sys

from smolagents import ActionStep, ChatMessage, CodeAgent, LogLevel, Model


class Scripted(Model):
    def __init__(self, steps):
        super().__init__(model_id="scripted")
        self.steps = iter(steps)

    def generate(self, messages, **options):
        return ChatMessage(role="assistant", content=f"Thought: next.\n<code>\n{next(self.steps)}\n</code>")


with CodeAgent(tools=[], model=Scripted(sys.argv[1:]), executor_type="e2b", verbosity_level=LogLevel.OFF) as agent:
    answer = agent.run("Add up the prices, and clean up.", additional_args={"prices": [19, 23]})
    steps = [str(step.error or step.observations) for step in agent.memory.steps if isinstance(step, ActionStep)]
    print(json.dumps({"steps": steps, "answer": answer}))
