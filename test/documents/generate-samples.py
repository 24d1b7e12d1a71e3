"""Writes test/fixtures/documents with real producers. The tests read the committed output and do not run this script.

Requires the Debian packages libreoffice-writer, libreoffice-calc, libreoffice-impress, pandoc, qpdf, python3-docx,
python3-openpyxl, python3-xlsxwriter, python3-reportlab, python3-uno and python3-pil.
Usage: /usr/bin/python3 test/documents/generate-samples.py
"""

import datetime
import os
import shutil
import subprocess
import tempfile
import time
from email.message import EmailMessage
from pathlib import Path

import docx
import openpyxl
import uno
import xlsxwriter
from com.sun.star.beans import NamedValue, PropertyValue
from com.sun.star.connection import NoConnectException
from PIL import Image, ImageDraw
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfgen.canvas import Canvas

TABLE = [["Item", "Quantity", "Price"], ["Größe L", "2", "€10.50"], ["Shipping", "", "€4.00"]]
MARKDOWN = """# Invoice 00123

1. Payment is due in 30 days.[^1]
    a. Late payment costs 2%.
2. Goods remain ours.

| Item | Quantity | Price |
|------|----------|-------|
| Größe L | 2 | €10.50 |
| Shipping | | €4.00 |

# Terms

Returns are free.

::: notes
Mention the discount.
:::

[^1]: Counted from delivery.
"""


def convert_with_libreoffice(source, export_filter):
    with tempfile.TemporaryDirectory() as directory:
        profile_option = f"-env:UserInstallation=file://{profile_directory}"
        arguments = ["--headless", "--convert-to", export_filter, "--outdir", directory, source]
        subprocess.run(["soffice", profile_option, *arguments], check=True)
        (output_path,) = Path(directory).iterdir()
        shutil.move(output_path, f"libreoffice{output_path.suffix}")


def write_encrypted_docx():
    """The command line cannot set a password, so this uses LibreOffice's API."""
    connection = f"pipe,name=samples{os.getpid()};urp;"
    profile_option = f"-env:UserInstallation=file://{profile_directory}"
    process = subprocess.Popen(["soffice", profile_option, "--headless", f"--accept={connection}"])
    local_context = uno.getComponentContext()
    resolver = local_context.ServiceManager.createInstance("com.sun.star.bridge.UnoUrlResolver")
    context = None
    while context is None and process.poll() is None:
        try:
            context = resolver.resolve(f"uno:{connection}StarOffice.ComponentContext")
        except NoConnectException:
            time.sleep(0.5)
    desktop = context.ServiceManager.createInstance("com.sun.star.frame.Desktop")
    document = desktop.loadComponentFromURL("private:factory/swriter", "_blank", 0, ())
    encryption_values = (NamedValue("CryptoType", "Standard"), NamedValue("OOXPassword", "secret"))
    encryption = uno.Any("[]com.sun.star.beans.NamedValue", encryption_values)
    options = (PropertyValue("FilterName", 0, "MS Word 2007 XML", 0), PropertyValue("EncryptionData", 0, encryption, 0))
    document.storeToURL(Path("encrypted.docx").absolute().as_uri(), options)
    document.close(True)
    desktop.terminate()
    process.wait()


def write_pandoc_files():
    for extension in ["docx", "pptx"]:
        subprocess.run(["pandoc", "-o", f"pandoc.{extension}"], input=MARKDOWN.encode(), check=True)


def write_python_docx():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Confidential"
    document.add_heading("Invoice 00123", 1)
    table = document.add_table(3, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Item"
    table.cell(1, 0).merge(table.cell(2, 0)).text = "Bolts"
    for row_index, column_index, text in [(0, 2, "Price"), (1, 1, "M4|M5"), (1, 2, "1"), (2, 2, "2")]:
        table.cell(row_index, column_index).text = text
    document.save("python-docx.docx")


def write_workbooks():
    header = ["id", "zip", "date", "time", "amount", "paid", "note"]
    date, timestamp = datetime.date(2024, 2, 29), datetime.datetime(2024, 3, 1, 13, 5, 9)
    values = ["00123", 501, date, timestamp, 1234.567, True, "a & b"]
    formats = ["@", "00000", "dd/mm/yyyy", "m/d/yy h:mm", '"€"#,##0.00', "General", "General"]

    workbook = openpyxl.Workbook()
    workbook.active.title = "Items"
    for row in [header, [], values]:
        workbook.active.append(row)
    for column_index, number_format in enumerate(formats):
        workbook.active.cell(3, column_index + 1).number_format = number_format
    totals = workbook.create_sheet("Totals")
    totals["B1"] = "=1+2"
    totals.sheet_state = "hidden"
    workbook.save("openpyxl.xlsx")

    with xlsxwriter.Workbook("xlsxwriter-1904.xlsx", {"date_1904": True, "constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet("Items")
        sheet.write_row(0, 0, header)
        for column_index, (value, number_format) in enumerate(zip(values, formats)):
            sheet.write(2, column_index, value, workbook.add_format({"num_format": number_format}))


def write_images():
    image = Image.new("L", (200, 280), "white")
    ImageDraw.Draw(image).text((20, 20), "Scanned invoice")
    for extension in ["png", "jpeg", "gif", "webp"]:
        image.save(f"image.{extension}")
    image.save("animated.gif", save_all=True, append_images=[image.rotate(90)])
    Image.new("1", (8001, 1)).save("wide.png")
    image.save("scan.pdf")
    image.convert("1").save("ccitt-scan.pdf")
    return image


def write_reportlab_files(scan):
    canvas = Canvas("reportlab.pdf")
    # The table is drawn column by column, so that its content order differs from its layout.
    for column_index in range(3):
        for row_index, row in enumerate(TABLE):
            canvas.drawString(72 + 120 * column_index, 700 - 16 * row_index, row[column_index])
    canvas.drawString(72, 600, "Customer:")
    canvas.acroForm.textfield(name="customer", value="Example Ltd", x=140, y=594, height=20)
    canvas.showPage()
    columns = [["The left column", "continues here."], ["The right column", "ends here."]]
    for column_index, lines in enumerate(columns):
        for line_index, line in enumerate(lines):
            canvas.drawString(72 + 250 * column_index, 700 - 16 * line_index, line)
    canvas.drawImage(ImageReader(scan), 500, 780, 20, 28)
    canvas.showPage()
    canvas.drawImage(ImageReader(scan), 0, 0, 595, 842)
    canvas.drawString(290, 20, "3")
    canvas.showPage()
    canvas.showPage()
    canvas.save()

    pdfmetrics.registerFont(UnicodeCIDFont("HeiseiMin-W3"))
    canvas = Canvas("predefined-cmap.pdf")
    canvas.drawString(72, 720, "Invoice")
    canvas.setFont("HeiseiMin-W3", 12)
    canvas.drawString(72, 700, "請求書")
    canvas.save()

    for name, user_password in [("encrypted.pdf", "secret"), ("owner-password.pdf", "")]:
        subprocess.run(["qpdf", "--encrypt", user_password, "owner", "256", "--", "reportlab.pdf", name], check=True)
    subprocess.run(["qpdf", "--object-streams=generate", "reportlab.pdf", "object-streams.pdf"], check=True)


def write_email():
    message = EmailMessage()
    message["From"], message["To"] = "Billing <billing@example.com>", "orders@example.com"
    message["Subject"], message["Date"] = "Größe L", "Thu, 29 Feb 2024 23:30:00 -0800"
    message.set_content("See the table.")
    rows = "".join("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in TABLE)
    message.add_alternative(f"<table>{rows}</table>", subtype="html", charset="iso-8859-15")
    message.add_attachment(Path("reportlab.pdf").read_bytes(), "application", "pdf", filename="invoice.pdf")
    message.add_attachment(Path("image.png").read_bytes(), "image", "png", filename="logo.png")
    Path("python.eml").write_bytes(message.as_bytes())


os.chdir(Path(__file__).parent.parent / "fixtures" / "documents")
write_pandoc_files()
write_python_docx()
write_workbooks()
write_reportlab_files(write_images())
write_email()
with tempfile.TemporaryDirectory() as profile_directory:
    for export_filter in ["docx:MS Word 2007 XML", "pdf", "html"]:
        convert_with_libreoffice("pandoc.docx", export_filter)
    convert_with_libreoffice("pandoc.pptx", "pptx")
    convert_with_libreoffice("openpyxl.xlsx", "xlsx")
    write_encrypted_docx()
