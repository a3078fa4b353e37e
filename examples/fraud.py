"""Score payments of which 0.2% are fraud, where fraud is reported late and the rest never are.

Run it as `python examples/fraud.py [PAYMENTS]`.
"""

import sys
from itertools import islice

import numpy as np
from payments import Payments
from serving import serving
from sklearn.metrics import average_precision_score

FLAGS = "--task classification --time time --default-label 0 --label-timeout 3d --threshold 0.05 --no-search"


def main(count: int) -> None:
    payments = Payments("linear", count, days=40)
    chances, flagged = np.zeros(count), np.zeros(count, bool)
    with serving(*FLAGS.split()) as service:
        events = (event for _, event in payments.events())
        while part := list(islice(events, 1_000)):
            rows = [{"id": event["id"], **event["features"]} for event in part if "features" in event]
            for answer in service.predict(rows) or ():
                number = int(answer["id"])
                chances[number], flagged[number] = answer["probabilities"]["1"], answer["prediction"]
            status = service.send(event for event in part if "label" in event)

    fraud, chances, flagged, truth = (
        values[count // 2 :] for values in (payments.fraud, chances, flagged, payments.chances)
    )
    print(f"{status['join']['rows_defaulted']:,} payments were never reported, and were learned as 0.")
    print("In the second half")
    print(f"frauds:                    {fraud.sum()}")
    print(f"summed probabilities:      {chances.sum():.1f}")
    print(f"average precision:         {average_precision_score(fraud, chances):.3f}")
    print(f"that of the true chances:  {average_precision_score(fraud, truth):.3f}")
    print(f"flagged, from 5% on:       {flagged.sum()}, with {fraud[flagged].sum()} frauds among them")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
