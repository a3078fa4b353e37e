"""Forecast tomorrow's sales in many shops with one model.

Run it as `python examples/demand.py [SHOPS]`.
"""

import sys

import pandas as pd
from sales import DAY, START, sales
from serving import serving

FLAGS = "--task regression --target sold --key shop --time time --label-delay 24h --no-search"
DAYS, FORECAST_DAYS = 80, 10


def main(shops: int) -> None:
    rows = sales(DAYS, DAY, shops)
    rows["naive"] = rows.groupby(["shop", rows.time // DAY % 7]).sold.shift()
    given, start = ["shop", "time", "promotion"], START + (DAYS - FORECAST_DAYS) * DAY
    days = []
    with serving(*FLAGS.split()) as service:
        service.send(rows.loc[rows.time < start, [*given, "sold"]].to_dict("records"))
        for _, day in rows[rows.time >= start].groupby("time"):
            answers = service.predict(day[given].to_dict("records"))
            days.append(day.assign(forecast=[answer["prediction"] for answer in answers]))
            status = service.send(day[[*given, "sold"]].to_dict("records"))
        (new,) = service.predict([{"shop": "new", "time": START + DAYS * DAY, "promotion": 0}])

    scored = pd.concat(days).dropna()
    print(f"{status['events_learned']:,} rows of {shops} shops were learned.")
    print(f"mean error a day ahead:       {(scored.forecast - scored.sold).abs().mean():.1f}")
    print(f"that of last week's sales:    {(scored.naive - scored.sold).abs().mean():.1f}")
    print(f"forecast for an unseen shop:  {new['prediction']:.1f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
