"""A support desk: four agents share a hub, two on a cheap model and two on a strong one.

    python support_desk.py CHEAP STRONG "My kettle leaks. Is there a better one?"

CHEAP and STRONG are any names that `--agent` takes, such as deepseek:deepseek-flash.
"""

import sys

from papabot.conversations import BadInput, Failure, Hub, member, said


def main(cheap: str, strong: str, complaint: str) -> None:
    desk = Hub(max_concurrent=2)
    desk.join(member("reception", cheap, "Greet the customer once, in one sentence. After that, pass."))
    desk.join(member("intent", cheap, "Name what the customer wants, once: after-sales, recommendation or both."))
    # Adding a specialist changes none of the others.
    desk.join(member("after-sales", strong, "Once intent has named after-sales, offer a repair or a refund."))
    desk.join(member("recommendation", strong, "Once intent has named recommendation, suggest what to buy."))
    for reply in desk.say(said(complaint, by="customer"), rounds=3):
        print(f"{reply.from_agent}: {reply.content}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except (BadInput, Failure) as error:
        sys.exit(str(error))
