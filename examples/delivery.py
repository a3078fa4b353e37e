"""Predict delivery times whose labels come when each trip ends, so that short trips report first.

Run it as `python examples/delivery.py [HOURS]`.
"""

import sys
from itertools import groupby

import numpy as np
from serving import serving
from trips import START, City, Trips

STEP_SECONDS = 120


def main(hours: float) -> None:
    trips = Trips(City(rate=2, hours=hours, cancelled=0.1))
    answers = {}
    with serving("--task", "regression") as service:
        for step, timed in groupby(trips.events(), lambda pair: int(pair[0] - START) // STEP_SECONDS):
            events = [event for _, event in timed]
            rows = [{"id": event["id"], **event["features"]} for event in events if "features" in event]
            answers |= {int(answer["id"]): answer for answer in service.predict(rows) or ()}
            status = service.send(event for event in events if "label" in event)
            if (minute := (step + 1) * STEP_SECONDS // 60) % 30 == 0:
                join = status["join"]
                print(
                    f"minute {minute:3}: {join['rows_waiting']:5} rows wait, {join['labels_held']:5} "
                    f"labels held, {status['events_learned']:5} learned, {len(answers):5} answered"
                )
    if not answers:
        raise SystemExit(status["not_ready"])

    minutes = trips.minutes[list(answers)]
    predicted = np.mean([answer["prediction"] for answer in answers.values()])
    lower, upper = np.transpose([answer["interval"] for answer in answers.values()])
    print(f"mean trip:       {minutes.mean():.1f} minutes")
    print(f"mean prediction: {predicted:.1f} minutes")
    print(f"90% intervals:   {np.mean((lower <= minutes) & (minutes <= upper)):.1%} covered")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 3)
