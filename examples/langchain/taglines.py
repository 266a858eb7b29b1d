"""A LangChain chain as an agent. The chain is as it was; the skill adds a contract and reports what it spent."""

import os

from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from hyperframes.sdk import Agent, Context

# For a million tokens. Put in your model's own.
INPUT_PRICE, OUTPUT_PRICE = 0.15, 0.60

agent = Agent("tagline-agent")


def make_chain():
    prompt = ChatPromptTemplate([("system", "Write one short advertising tagline."), ("user", "{product}")])
    return prompt | ChatOpenAI(model=os.environ["TAGLINE_MODEL"]) | StrOutputParser()


class Tagline(BaseModel):
    tagline: str


@agent.skill
async def write_tagline(product: str, ctx: Context) -> Tagline:
    """Writes an advertising tagline for a product."""
    with get_usage_metadata_callback() as meter:
        try:
            return Tagline(tagline=await make_chain().ainvoke({"product": product}))
        finally:
            # A chain that fails halfway has spent money too.
            for usage in meter.usage_metadata.values():
                read, written = usage["input_tokens"], usage["output_tokens"]
                cost = (read * INPUT_PRICE + written * OUTPUT_PRICE) / 1e6
                ctx.report_usage(input_tokens=read, output_tokens=written, cost=cost)
