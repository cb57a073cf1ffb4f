# A week against the four before it, from a table. Needs the `sql` extra.
name: orders-weekly
source:
  url: ${DATABASE_URL}          # postgresql://USER:PASSWORD@HOST/DATABASE
  table: orders
time_column: ordered_at
windows: {current: 7d, reference: 28d, gap: 0}
schedule: "0 6 * * 1"
