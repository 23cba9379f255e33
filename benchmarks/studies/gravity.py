"""Trade within the European Union against distance, from Eurostat's data as the R package fixest has them."""

import leastwise as lw

terms = "log(dist_km) | Origin^Year + Destination^Year + Product"
logs = lw.ols(f"log(Euros) ~ {terms}", "trade.csv", cluster="Origin^Destination")
levels = lw.poisson(f"Euros ~ {terms}", "trade.csv", cluster="Origin^Destination")
lw.table([logs, levels], title="Gravity", label="tab:gravity").save("gravity.tex")
logs.plot("binned", path="gravity.pdf")
