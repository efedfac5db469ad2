// Older browsers print a folded table only if it is open.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const details of folded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of folded) details.open = false;
});

const plain = (text) => text.normalize("NFD").replace(/\p{Diacritic}/gu, "").toLowerCase().trim();
for (const search of document.querySelectorAll(".search")) {
  const rows = [...search.nextElementSibling.tBodies[0].rows];
  const names = rows.map((row) => plain(row.cells[0].textContent));
  search.hidden = false;
  search.addEventListener("input", (event) => {
    const words = plain(event.target.value).split(/\s+/);
    const found = names.map((name) => words.every((word) => name.includes(word)));
    rows.forEach((row, index) => row.classList.toggle("unwanted", !found[index]));
    const counts = [found.filter(Boolean).length, rows.length].map((count) => count.toLocaleString("en"));
    search.querySelector("output").value = counts.join(" of ") + " rows";
  });
}
