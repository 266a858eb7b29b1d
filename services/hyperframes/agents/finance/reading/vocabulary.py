"""The words that ledgers use, in English, Chinese and the main European languages.

Patterns match folded text: lower case, no accents, one space between words. For each role they run from
the most to the least telling.
"""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType

CODE = (
    r"\b(id|ids|no|nr|n|num|number|numero|nummer|numer|code|codigo|codice|kod|ref|reference|key|cd)\b"
    r"|nummer|nr\b|代号|代码|编号|编码|号码|單號|单号|編號|代碼|號碼|账号|税号"
)
DATE = r"\b(date|dated|data|dato|fecha|dt|day|pvm|paiva)\b|datum|date\b|dato\b|日期"
RATE = r"%|\b(rate|percent|percentage|pct|taux|aliquota|taxa|stawka|tarief|tipo|kurs)\b|(?<!um)satz|率"
TAX = (
    r"\b(tax|taxes|vat|[csi]?gst|[hpq]st|mwst|ust|vst|tva|iva|btw|moms|mva|alv|dph|impuestos?|impost[aeo]s?|podatek)\b"
    r"|steuer|mwst|^ust|btw|税|稅"
)
AMOUNT = (
    r"\b(amounts?|amt|total|totale|totaal|totalt|montant|importe|importo|monto|montante|kwota|suma|summa|"
    r"somme|sum|castka)\b|amount|betrag|summe|bedrag|belopp|belob|belop|gesamt|金额|金額|总额|總額|合计|总价"
)
LOOSE_AMOUNT = (
    r"\b(value|cost|costs|spend|spent|spending|expenditure|expenses?|paid|payments?|charge|charges|fee|"
    r"actuals?|billed|invoiced|charged|revenue|sales|turnover|income|price|valeur|valor|valore|wert|waarde|wartosc|cout|coste|costo|custo|"
    r"kosten|koszt|gasto|depenses?|spesa|ausgaben?|umsatz|omzet|ventas|ventes|preis|prix|precio|prezzo|"
    r"preco|prijs|cena)\b|preis|费用|花费|消耗|支出|销售额|收入|实付|价格|款项"
)
NOT_MONEY = (
    rf"{CODE}|{DATE}|{RATE}|\b(balance|saldo|solde|budget|budgeted|outstanding|remaining|running|cumulative|"
    r"ytd|limit|threshold|contract|discount|rabatt|remise|descuento|sconto|korting|quantity|qty|units?|items|"
    r"count|hours|weight|type|category|centre|center|area|method|status|terms|year|period|month|currency|"
    r"account|name|description|words|profit|margin|shipping|freight|tip|refunded|time|days|card$|"
    r"estimated?|planned|forecast|target|quoted|variance|avg|average|(cost|price) per|conv|conversions?|"
    r"clicks|impressions|views|kg|lbs|miles|km|litres)\b|余额|餘額|预算|"
    r"数量|类型|类别|方式|大写|累计|折扣"
)
NOT_A_NAME = (
    rf"{DATE}|{TAX}|\b(type|group|category|class|classification|address|street|city|town|state|country|"
    r"region|postcode|post|postal|zip|phone|invoice|order|status|size|amount|total|iban|bank|segment|site|"
    r"currency|(?<=.)contact|contact(?! name$|$)|sme)\b|地址|类型|电话|银行"
)
PAID = r"pay|paid|pmt|check|cheque|clear|zahl|paiement|reglement|pago|pagament|betaal|betal|platno|付款|支付"
ORDERED = r"order|sale|bestell|auftrag|commande|pedido|ordine|zamow|订单|下单"
INVOICE = r"invoice|\binv\b|rechnung|factu|fattura|fatura|faktur|发票|發票|开票"
POSTED = r"transaction|\btrans?\b|\btxn\b|post|book|buchung|boek|comptab|contab|交易|记账|入账"
NOT_THE_DATE = (
    r"due|fallig|echeance|vencim|scadenza|verval|forfall|termin|到期|birth|expir|updat|modif|\bend\b"
)
STARTS_AND_ENDS = (("starts", "ends"), ("start", "end"), ("start", "stop"), ("from", "to"), ("von", "bis"))
YEAR_MONTH_DAY = ("year|jahr|annee|ano|年度?", "month|monat|mois|mes|月份?", "day|tag|jour|dia|日")
DEBITED = r"^(soll ?konto|konto soll|debit account|account debited|借方科目)$"
CREDITED = r"^(haben ?konto|konto haben|credit account|account credited|贷方科目)$"
DESCRIPTION = (
    r"description|details|narrative|beschreibung|buchungstext|libelle|concepto|descrizione|omschrijving|摘要"
)

# Narrow, for "account deleted" and "failed attempts" say nothing of the row.
GONE = (
    r"^((row|record|entry|invoice|bill|payment|transaction|meta|fivetran) )?(is ?|was |marked |soft )?"
    r"(deleted?|removed|rejected|declined|failed|draft|geloscht|supprime|eliminado|(已|是否)?删除)"
)
GONE_FLAG, GONE_DATE = rf"{GONE}( flag| yn| y n)?$", rf"{GONE} (date|at|on)$|^date deleted$"
NOT_THE_STATUS = (
    r"vendor|supplier|customer|mail|deliver|ship|sync|export|match|\b(tax|vat|fee|qty|quantity|amount)\b"
)
CURRENCY = (
    r"currenc|\b(ccy|l? ?curr|cur|crcy|waers|devise|monnaie|moneda|divisa|moeda|valuta|munt|waluta|mena|wkz)\b|"
    r"wa?e?hrung|币种|币别|货币|幣別|幣種|貨幣"
)
NOT_A_CURRENCY = rf"{AMOUNT}|{RATE}|\b(value|fee)\b"
# What tells apart a file's two amounts, and their two currency columns.
CURRENCY_QUALITIES = (
    ("home", r"\b(base|basis|local|home|reporting|functional|company|lc|lcy|l ?curr|converted|equivalent)\b|"
        r"hausw|本位|本币|折合|折算"),
    ("foreign", r"\b(foreign|original|source|fx|fc)\b|fremdw|外币"),
    ("document", r"\b(doc|document|transaction|txn|invoice)\b|belegw|原币"),
    ("billing", r"\b(billing|billed|settlement|settled|account)\b|结算"),
    ("payment", r"\b(payment|paid)\b"),
)  # fmt: skip
CURRENCY_QUALITY = (
    r"\b((?!net|tax|vat|due|fee)[a-z]{3}|in|curr|currency|original|foreign|source|document|transaction|local|base|"
    r"home|billing|lc)\b"
)
BALANCE = r"\b(balance|saldo|solde|kontostand)\b|余额|餘額"
OF_AN_ACCOUNT = r"\b(iban|bic|sort code|signed|local cur)|auftragskonto|valutadatum|wertstellung"
# A column that a list of purchases has, and a bank statement has not.
OF_PURCHASES = (
    r"supplier|vendor|merchant|creditor|invoice|lieferant|kreditor|rechnung|fournisseur|factur|proveedor|"
    r"fornitor|fattur|fornecedor|leverancier|供应商|供應商|发票"
)
MONEY_OUT = (
    r"\b(withdrawals?|(money|paid|cash) out|^out$|outflows?|outgoings?|spent|expenses?|expenditure|ausgaben?|"
    r"ausgang|depenses?|gastos?|uscite|despesas?|uitgaven)\b|支出"
)
MONEY_IN = (
    r"\b(deposits?|(money|paid|cash) in|^in$|inflows?|incomings?|received|receipts|income|einnahmen?|eingang|"
    r"recettes?|ingresos?|entrate|receitas?|inkomsten)\b|收入|存入"
)

RUN_TOGETHER = (
    r"unit|price|invoice|inv|order|transaction|trans|payment|pay|paid|vendor|supplier|customer|account|expense|"
    r"amount|amt|total|gross|net|tax|vat|rate|cost|value|line|item|quantity|qty|debit|credit|due|posting|date|"
    r"name|number|num|no|id|code|type|currency|category|status|budget|balance|usd|eur|gbp"
)

# role: (what rules a header out, what names it)
ROLES: Mapping[str, tuple[str, tuple[str, ...]]] = MappingProxyType({
    "date": (NOT_THE_DATE, (
        rf"^(?=.*({PAID}))(?=.*({DATE}|时间|\b(on|at|am|le)\b))",
        rf"^({DATE}|data|fecha)( dd? mm? y+| mm? dd? y+| y+ mm dd)?$",
        rf"^(?=.*({POSTED}))(?=.*({DATE}|时间|tag\b|dag\b|\b(on|at)\b))",
        rf"^(?=.*({INVOICE}|{ORDERED}))(?=.*({DATE}|时间|\b(on|at)\b))",
        DATE,
        r"\b(timestamp|datetime|time|when|created|posted|paid|issued|valuta|tag|jour|dia|giorno)\b|时间|時間",
        r"\b(month|period|starts|monat|mois|mes|mese|maand|periode|periodo)\b|月份|期间|年月",
    )),
    "vendor": (NOT_A_NAME, (
        r"supplier|vendor|payee|creditor|lieferant|kreditor|fournisseur|proveedor|fornitor|fornecedor|"
        r"leverancier|crediteur|leverant|leverand|dostawca|dodavatel|toimittaja|acreedor|"
        r"供应商|供應商|销方|销售方|銷方|供货|收款方|收款人|收款单位|厂商|廠商",
        r"merchant|beneficia|recipient|paid to|pay to|seller|contractor|provider|counter ?party|empfanger|"
        r"begunstig|tegenpartij|prestataire|tiers|tercero|kontrahent|sprzedawca|odbiorca|mottagare|"
        r"geschaftspartner|beguenstig|empfaenger|partner.* name|商户|商家|卖方|对方|往来单位",
        r"^(name|name 1|nom|nombre|nome|naam|nazwa|party|naam omschrijving|partner|company|"
        r"company name|business name|firma|"
        r"empresa|societe|azienda|bedrijf|razon social|raison sociale|ragione sociale|名称|单位名称|公司名称|公司)$",
        r"^contact( name)?$",
    )),
    "customer": (NOT_A_NAME, (
        r"customer|client|buyer|\bcust\b|kunde|kaufer|acheteur|comprador|klant|klient|\bkund|客户|客戶|顾客|购方|买家",
        r"\b(user|member|email|e mail)\b|会员|用户",
    )),
    "category": (rf"{DATE}|{AMOUNT}|{TAX}|supplier|vendor|customer", (
        r"(expense|expenditure|spend|cost) (type|categor)|type of (expens|expenditure|spend)|kostenart|"
        r"aufwandsart|kostensoort|tipo de (gasto|despesa)|tipo di spesa|(type|nature) de (la )?depense|"
        r"费用类|费用项目|費用類|支出类",
        r"^(?!.*\bsub ?categor).*(categor|kategori|类别|類別|分类|分類|品类)",
        r"account (name|description|desc|title)|\bgl (account|name|description)|nominal|subjective|sachkonto|"
        r"^compte lib|warengruppe|rubrique|rubrica|rubriek|科目",
        r"categor|^(account|konto|compte|cuenta|conto|conta|grootboek|class|classification|nature|purpose)$|"
        r"expense area|service area|purpose of",
        r"^(type|cost cent(re|er)|kostenstelle|类型)$",
    )),
    "region": (rf"{DATE}|{AMOUNT}", (
        r"\b(region|regio|regione|regiao|territory)\b|地区|区域|地區",
        r"country|\b(land|pays|pais|paese|kraj|market)\b|国家|國家",
        r"\b(state|province|provincia|bundesland|county)\b|省",
        r"\b(city|stadt|ville|ciudad|citta)\b|城市",
    )),
    "id": (rf"{DATE}|{AMOUNT}|{TAX}|\b(type|status|value|line|description)\b", (
        rf"^(?=.*({INVOICE}|{ORDERED}|transaction|\btrans\b|\btxn\b|beleg|voucher|\bdoc|piece|凭证|流水|单据|"
        rf"\bbill (?!to)))(?=.*({CODE}|号))",
        r"^(invoice|transaction|order|voucher|document|beleg|rechnung|facture|factura|fattura|fatura|factuur|"
        r"faktura|commande|pedido|bestellung|piece)$",
        r"^((payment|check|cheque|receipt|bill|our) )?(id|ref|reference|referenz|referencia|number|no|nr|num)$|"
        r"^(单号|编号)$",
    )),
    "campaign": (rf"{DATE}|{AMOUNT}|\b(type|status|budget|cost|spend)\b", (
        r"campaign|kampagne|campagn[ea]|campana|campanha|kampan|活动|活動",
    )),
    "status": (NOT_THE_STATUS, (
        r"\b(status|state|statut|etat|estado|stato|situacao|void|voided|cancell?ed|storniert|storno)\b|"
        rf"status|stornodatum|状态|狀態|作废|{GONE_FLAG}|{GONE_DATE}",
        r"\b(notes?|memo|comments?|remarks?|bemerkung|remarque)\b|备注",
    )),
    "side": (r"pay|card|method|account", (
        r"^(d ?c|c ?d|dr ?cr|cr ?dr|s ?h|debit (or )?credit|credit (or )?debit|soll haben|af bij|sens)\b|"
        r"^cdt dbt|^shkzg$|借贷|方向|^收 ?支|^(income expense|in out|direction)$",
        r"^((transaction|trans|txn|document|doc|invoice|bill|voucher|vch|entry|record|order) )?type$|"
        r"^(belegart|belegtyp|typ|source|details|类型|单据类型|(tipo|type)( d[ei])?( (documento?|piece))?)$",
    )),
    "quantity": ("price|cost", (
        r"\b(quantity|qty|units|menge|anzahl|stuck|quantite|qte|cantidad|unidades|quantita|qta|quantidade|"
        r"qtde?|aantal|ilosc|antal|pcs|pieces|^count$|^items$|stk|szt)\b|数量|數量|件数",
    )),
    "unit_price": (r"total", (
        r"unit (price|cost|amount)|(price|cost) (each|per)|item price|einzelpreis|stuckpreis|prix unit|precio unit|"
        r"prezzo unit|(preco|valor) unit|stu[kc]s?prijs|eenheidsprijs|cena jedn|单价|單價",
        r"^(price|rate|preis|prix|precio|prezzo|preco|prijs|cena|pris|价格|售价)( [a-z]{3})?$|^lineitem price$",
    )),
    "discount": (CODE, (r"discount|rabatt?|remise|descuento|desconto|sconto|korting|折扣|优惠",)),
    "refund": (rf"{CODE}|{DATE}", (r"^(amount refunded|refunded amount|(order )?refund(s| amount)?|退款金额)$",)),
    "tax_rate": (r"amount|betrag|\d %", (rf"^(?=.*({TAX}))(?=.*({RATE}))",)),
})  # fmt: skip

# The kinds of money column. The first that matches names the header.
MONEY = (
    ("", rf"{NOT_MONEY}|recoverable|withh|debit.*credit|credit.*debit|soll.*haben"),
    ("gross", r"\bgross\b|brutt?o|\b(brut|ttc|lordo|ivato)\b|价税合计|價稅合計|(?<![不未])含[税稅]"),
    ("gross", rf"^(?=.*({TAX}))(?=.*\b(inc|incl|including|inclusive|inkl|with|con|com|mit|after|incluido)\b)"),
    ("net", r"\b(net|nett|ht|neto|liquido|imponibile|imponible|subtotal|sub total|taxable|pretax)\b|netto"),
    ("net", rf"^(?=.*({TAX}))(?=.*(\b(ex|exc|excl|excluding|exkl|without|before|pre|sin|sem|ohne|hors)\b|[不未]))"),
    ("tax", TAX),
    ("debit", r"\b(debits?|dr|cargos?|soll|debe|dare|debito|debet|withdrawals?|money out|paid out)\b|sollbetrag|借方"),
    ("credit", r"\b(credits?|cr|abonos?|haben|haber|avere|credito|kredit|deposits?|money in|paid in)\b|"
        r"habenbetrag|贷方|貸方"),
    ("amount", AMOUNT),
    ("loose", LOOSE_AMOUNT),
)  # fmt: skip

# Patterns for cells. They run in polars on text as written, so they have no look-arounds.
_TOTAL = (
    r"(?:grand |sub[- ]?|sous[- ]|page |report |running |monthly |daily |overall |net |gran |"
    r"(?:invoice|statement|account) ?)?"
    r"(?:totals?|totale|totales|totaux|totaal|totalt)|(?:zwischen|gesamt|end|monats)?summe|gesamt(?:betrag)?|"
    r"(?:gesamt)?ergebnis|insgesamt|eindtotaal|sum|suma|summa|somme|soma|razem|ogółem|i alt|celkem|yhteensä|"
    r"összesen|toplam|ukupno|итого|всего|σύνολο"
)
_TOTAL_ZH = r"[合总總小共累]\s*[计計]|汇总|总额|總額"
_WHEN = (
    r"q[1-4]|20[0-9][0-9]|month|week|jan(?:uary?|vier)?|f[eé][bv](?:ruary?|rier)?|m[aä]r(?:ch|z|s)?|a[pv]r(?:il)?|"
    r"ma[yi]|ju[nl][eiy]?|aug(?:ust)?|sep(?:t|temb[er]+)?|o[ck]t(?:ob[er]+)?|nov(?:emb[er]+)?|d[eé][cz](?:emb[er]+)?"
)
_QUALIFIER = (
    r"for|of|per|by|de|du|des|del|für|pour|van|voor|all|g[eé]n[eé]rale?|geral|spend|amount|payments?|paid|"
    rf"expen[a-z]+|invoices?|value|costs?|sales|net|gross|ht|ttc|incl?|excl?|due|[0-9]+|{_WHEN}"
)
TOTAL_ALONE = rf"(?i)^\W*(?:{_TOTAL}|(?:本[页月年期日])?(?:{_TOTAL_ZH}))\W*$"
TOTAL_LABEL = rf"(?i)^\W*(?:{_TOTAL})(?:\W*$|\s*[:(-]|\s+(?:{_QUALIFIER})\b)|\b(?:{_TOTAL})\W*$|{_TOTAL_ZH}"
# No supplier is called this.
TOTAL_PHRASE = (
    rf"(?i)^\W*(?:{_TOTAL})(?::|\s+(?:for|für|pour|voor|{_WHEN})\b)|^(?:{_WHEN})[\s\d]*\s(?:{_TOTAL})\W*$|"
    r"\b(?:sub[- ]?|grand )totals?\W*$|[合小总]计\W*$"
)
TOTAL_WORD = rf"(?i)\b(?:{_TOTAL})\b|{_TOTAL_ZH}"
# A quick first test: every total word and balance label holds one of these.
HINT = (
    r"(?i-u:tota|sum|som[am]|gesamt|ergebnis|razem|i alt|celkem|yhteens|balance|brought|carried|bertrag|sald|"
    r"solde|report|stand|eb-wert|net (?:change|move)|to[ -]date|ytd|which|thereof|davon|dont)|"
    r"其中|[oO][gG][óÓ]|[计計额額转页]|汇总|sszesen|[tT](?:oplam|OPLAM)|kupno|(?i:итог|всег|σύνο)"
)
CARRIED_BALANCE = (
    r"(?i)^\W*(?:(?:opening|closing|beginning|ending|starting|previous) balance|new balance\W*$|"
    r"(?:balance )?(?:brought|carried) (?:forward|down)|balance (?:[bc]/[fd]\w*|forward|as (?:at|of))|"
    r"übertrag\b|saldovortrag|(?:anfangs|end|begin|eind)(?:saldo|bestand)|(?:alter |neuer )?kontostand|eb-wert|"
    r"saldo (?:per|am|zum)\b|solde (?:initial|final|au\b)|(?:ancien|nouveau) solde|report à nouveau|à reporter|"
    r"saldo (?:inicial|final|anterior|iniziale|finale)|(?:期初|期末|上期|年初)(?:余额|结转)|上年结转|承前页|过次页)"
)
BALANCE_LABEL = rf"{CARRIED_BALANCE}|^\W*(?:balance|saldo|net (?:change|movement)|year.to.date|ytd)\W*$"
PART_LABEL = r"(?i)^\W*(?:(?:of which|thereof|davon|dont)\b|其中)"
EVERYONE = r"(?i)^\W*(?:all|alle|tous|todos|全部|所有)(?:\W*$| \w+s\W*$)"
FOOTER_LABEL = (
    r"(?i)^\W*(?:count|average|mean|median|min|max|minimum|maximum|budget|remaining|variance|difference|"
    r"check(?:sum)?|rows?|records?|page|(?:row|record) count|(?:number|no\.?) of \w+|anzahl|durchschnitt|"
    r"seite|moyenne|promedio|平均值?|笔数|记录数)[\W\d]*$"
)
VOID = (
    r"(?i)^\W*(?:wc-)?(?:void(?:ed)?|cancell?ed|deleted|rejected|declined|denied|reverted|failed|abgelehnt|"
    r"storniert|ungültig|annul[eé]+|anulad[ao]|"
    r"annullat[ao]|cancelad[ao]|geannuleerd|anulowan[aeoy]|makulerad)\b|"
    r"^(?:已|发票|订单|交易|支付)?(?:作废|作廢|取消|无效|失败)|^交易关闭|^已删除|"
    r"^\W*(?:(?:wc-checkout-|auto-)?draft(?: bill| invoice)?|entwurf|brouillon|borrador|bozza|rascunho|草稿)\W*$"
)
VOID_ALONE = (
    r"(?i)^\W*(?:void(?:ed)?|cancell?ed|storniert|annul[eé]+|已?作废)(?: (?:check|cheque|invoice))?\W*$"
)
REVERSAL = r"(?i)revers|storno|extourne|红冲|冲销"
REFUNDED = r"(?i)^(?:wc-|fully )?(?:refunded|erstattet|已全额退款)$"
MAY_SAY_VOID = r"^((transaction|document|doc|payment) )?(type|description|details|text|narrative)$|^摘要$"
VOID_DATE_HEADER = (
    r"^(date )?(void|voided|cancell?ed) (date|at|on)$|^date (voided|cancell?ed)$|stornodatum|作废日期|"
    rf"{GONE_DATE}"
)
VOID_FLAG_HEADER = rf"void|cancel|storn|作废|{GONE_FLAG}"
YES = r"(?i)^(?:y|yes|t|true|wahr|vrai|-?1|1\.0|x|ja|oui|s[ií]|是)$"
DEBIT_SIDE = r"(?i)^(?:d|dr|db|dbit|d[eé]bit|s|soll|借|借方)\.?$"
CREDIT_SIDE = r"(?i)^(?:c|cr|crdt|cr[eé]dit|h|haben|贷|贷方)\.?$"
REFUND_KIND = (
    r"(?i)^(?:(?:vendor |supplier |purchase |payable |bill |sales )?credit[ _-]?(?:note|memo)|"
    r"(?:vendor|supplier|bill|purchase|credit card) credit|refund|return|note de cr[eé]dit|"
    r"gutschrift|avoir|abono|nota (?:de|di) cr[eé]dito|creditnota|退款|退货)$"
)
INCOME = r"(?i)^(?:income|in|bij|sales?|einnahmen?|recettes?|ingresos?|entrat[ae]|receitas?|收入|收)$"
EXPENSE = (
    r"(?i)^(?:expenses?|expenditure|out|af|purchases?|ausgaben?|d[eé]penses?|gastos?|uscit[ae]|despesas?|"
    r"支出|支)$"
)
# What sections and sheets are called.
INCOME_HEADING = (
    r"(?:(?:other|operating|sales|trading|interest) )?(?:income|revenues?)|turnover|money in|paid in|incomings?|"
    r"deposits and (?:other )?(?:credits|additions)|einnahmen|ertr[aä]ge|erl[oö]se|recettes|ingresos|entrate|"
    r"ricavi|receitas|inkomsten|收入"
)
INCOME_CATEGORY = f"(?i)^(?:{INCOME_HEADING})$"
SPEND_HEADING = (
    r"(?:(?:other|operating|direct) )?(?:expenses?|expenditures?|costs)|cost of (?:sales|goods sold)|overheads|"
    r"spend(?:ing)?|money out|paid out|outgoings?|withdrawals(?: and .*)?|ausgaben|aufwendungen|d[eé]penses|"
    r"gastos|uscite|despesas|uitgaven|支出|费用"
)
MAYBE_INCOME, MAYBE_SPEND = "sales|receipts|deposits|ventes|ventas", "payments|purchases|bills|achats|compras"
PLAN = r"forecasts?|budget(?:ed|s)?|plan(?:ned)?|project(?:ed|ions?)|prognose|pr[eé]visions?|presupuesto|预算|预测"
ACTUAL = r"actuals?|ist|r[eé]el|实际"
AROUND_A_TOTAL = rf"(?i)^\W*(?:{_TOTAL})\b(?: (?:for|of|des?)\b)?|\b(?:{_TOTAL})\W*$|{_TOTAL_ZH}"
AROUND_A_HEADING = rf"(?i)^[\W\d]+|(?:[\W\d]|\b(?:{_WHEN}|in|for|usd|eur|gbp|cny)\b)+$|^(?:{_WHEN})\b[\W\d]*"
BY_VENDOR = r"\b(by|per|nach|par|por) (vendor|supplier|payee|contact|lieferant|fournisseur|proveedor)|^vendor |按供应商"
CHARGE = (
    r"((total|other|service|bank) )?(shipping|freight|delivery|postage|carriage|handling|p p|tips?|gratuity|"
    r"surcharges?|fees?|charges?|duty|versand(kosten)?|fracht|porto|frais de port|运费|手续费)"
    r"( (and|handling|amount|total|costs?|charges?|fees?|net|usd|eur|gbp))*"
)
NEITHER_WAY = r"^(?:不计收支|中性交易|/)$"
REFUND_WORD = (
    r"(?i)refund|return|rebate|revers|credit note|erstatt|storno|retour|rembours|reembols|rimbors|退[款货]|"
    r"promotional credit|冲销|红冲|冲回|^(?:discounts?|cash ?back|adjustments?|corrections?)$"
)
# Document types. The capitals are SAP's and Sage's.
BILL_KIND = (
    r"(?i)^(?:(?:vendor |supplier |purchase |payable )?(?:invoice|bill)|sale|(?:eingangs)?rechnung|factu(?:re|ra|ur)|"
    r"fatt?ura|faktura|发票|应付单|(?-i:KR|RE|PI))$"
)
OUTLAY_KIND = r"(?i)^(?:che(?:ck|que)|(?:cash )?expense)$"
BANK_ACCOUNT = r"(?i)\bchecking\b|current account|^bank(?: account)?$"
PAYMENT_KIND = (
    r"(?i)^(?:payment(?: ?[-(:].*| received.*)?|zahlung|paiement|r[eè]glement|pago|pagamento|betaling|付款单?|"
    r"(?-i:PP|PA))$"
)
AROUND_A_BILL = (
    r"(?i)^(?:(?:bill|vendor|supplier|payable) (?:payment|pmt).*|purchase order|estimate|quote|(?-i:KZ|ZP))$"
)
TRANSFER = (
    r"(?i)payment\W+(?:received\W+)?thank you|autopay (?:payment|py?mt)|auto-pmt|^credit card payment$|"
    r"zahlung.{0,20}erhalten|paiement re[cç]u|pago recibido|pagamento ricevuto|closing entry|"
    r"结转.{0,6}(?:损益|利润)|期间损益结转|信用卡还款"
)
MAYBE_NOT_SPEND = (
    r"(?i)^(?:(?:sales|customer|receivable) (?:invoice|receipt|payment|deposit|credit(?: note| memo)?)|"
    r"(?:bank )?deposit|receive money|ausgangsrechnung|credit card payment|top[ _-]?up|exchange|"
    r"(?:pot|internal|savings|account|own account) transfer|transfer (?:to|from) another account|contra|umbuchung)$"
)
# What a type column must hold to be QuickBooks' or Sage's, and which of its types are then the customers'.
SALES_BESIDE = (
    (
        ("(?i)^bill$", "(?i)^(?:invoice$|bill payment)"),
        "^(?:invoice|payment|credit memo|transfer|journal(?: entry)?)$",
    ),
    (("^(?:PI|BP)$",), "^(?-i:S[IRCAD]|[BCV]R|J[DC])$"),
)
PURCHASE_KIND = (
    r"(?i)^(?:bill(?: payment.*)?|(?:vendor|supplier|purchase|payable) (?:invoice|bill|credit.*)|"
    r"(?-i:P[ICPA]))$"
)
BALANCE_SHEET = (
    r"(?i)\b(?:payables?|receivables?|creditors|debtors|accruals|verbindlichkeiten|forderungen|kasse)\b|"
    rf"{BANK_ACCOUNT}|^(?:(?:petty )?cash(?: on hand)?|banque|fournisseurs|clients)$|应付|应收|银行存款|库存现金"
)
PLACEHOLDER = r"(?i)^(?:[\W_]*|n/?a|null|none|nan|nil)$"


@lru_cache(maxsize=4096)
def fold(text: str) -> str:
    spaced = re.sub(
        r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", text[:200].replace("wSt", "wst")
    )
    plain = unicodedata.normalize("NFKD", spaced.casefold().replace("ł", "l").replace("ø", "o"))
    letters = "".join(char for char in plain if not unicodedata.combining(char))
    words = re.findall(r"[^\W_]+|%", re.sub(r"\b([a-z])\.(?=[a-z]\b)", r"\1", letters))
    return " ".join(part for word in words for part in _unjoined(word))


def _unjoined(word: str) -> list[str]:
    """UNITPRICE and vendorid, as databases write them, are two words each."""
    return re.findall(RUN_TOGETHER, word) if re.fullmatch(f"(?:{RUN_TOGETHER})+", word) else [word]


@lru_cache(maxsize=4096)
def rank(role: str, header: str) -> int | None:
    """How well a header names a role: 0 is best, None not at all."""
    ruled_out, patterns = ROLES[role]
    words = fold(header)
    if ruled_out and re.search(ruled_out, words):
        return None
    return next((place for place, pattern in enumerate(patterns) if re.search(pattern, words)), None)


@lru_cache(maxsize=4096)
def money_kind(header: str) -> str:
    """`gross`, `net`, `tax`, `debit`, `credit`, `amount`, `loose` (perhaps money), or empty."""
    # "Amount in local currency" and "Amount incl. 20% VAT" are money, though they hold words that are not.
    words = re.sub(r"(?<=.) (in )?(\w+ )?currency|\d+ %|ohne soll haben kz", "", fold(header))
    if re.search(r"\bcurrency\b", fold(header)) and not re.search(AMOUNT, fold(header)):
        return ""
    return next((kind for kind, pattern in MONEY if re.search(pattern, words)), "")


def is_code(header: str) -> bool:
    return bool(re.search(CODE, fold(header)))
