const table = document.getElementById("incidents");
const headers = [...table.tHead.rows[0].cells];
const collator = new Intl.Collator(undefined, { numeric: true });
headers.forEach((header, column) => header.addEventListener("click", () => {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const compare = header.classList.contains("number") ? (a, b) => a - b : collator.compare;
  const keyed = [...table.tBodies[0].rows].map(row => [row.cells[column].dataset.key ?? row.cells[column].textContent, row]);
  // Cells with no figure go last in either order.
  keyed.sort(([a], [b]) => (a === "") - (b === "") || sign * compare(a, b));
  keyed.forEach(([, row]) => table.tBodies[0].append(row));
  headers.forEach(other => other.removeAttribute("aria-sort"));
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}));
